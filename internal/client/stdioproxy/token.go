package stdioproxy

import (
	"sync"
	"time"
)

// tokenReuse is how long a token is used before it is looked up again. Reading its file would be a tenth of the work of a call.
const tokenReuse = time.Second

// recentToken keeps the token that was last found. It is safe for concurrent use.
type recentToken struct {
	find func() (string, error)

	mu      sync.Mutex
	token   string
	foundAt time.Time
}

// get is the Token of [httpconn.Options]. A token that the bridge has rejected is looked up again at once, and so
// is a missing one, since a bridge that starts writes the file.
func (r *recentToken) get(rejected string) (string, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.token != "" && r.token != rejected && time.Since(r.foundAt) < tokenReuse {
		return r.token, nil
	}
	var err error
	r.token, err = r.find()
	r.foundAt = time.Now()
	return r.token, err
}
