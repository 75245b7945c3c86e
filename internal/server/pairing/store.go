// Package pairing gives web pages tokens of their own, each good for one origin and one host name.
//
// A page asks with [Store.Ask] and shows the request's code. The user types that code in the console,
// which calls [Store.Approve]. From then on [Store.Find] knows the page's token.
package pairing

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"
)

// MaxPairings is how many tokens may be good at once.
const MaxPairings = 1000

// ErrRevoked is the cause of a pairing's context.
var ErrRevoked = errors.New("the pairing was revoked")

// ErrNoPairing is the error for an ID that no pairing has.
var ErrNoPairing = errors.New("there is no such pairing")

// Pairing is what the user has granted to one browser or app.
type Pairing struct {
	ID      string    `json:"id"`
	Origin  string    `json:"origin"`
	Name    string    `json:"name"`
	Created time.Time `json:"created"`
	// Browser is in the words of [Browser]. It is empty if it is not known.
	Browser string `json:"browser,omitempty"`
	// User is set only for a pairing that is a stored token, and never for one in the file.
	User string `json:"user,omitempty"`
}

type record struct {
	Pairing
	// A token is random and long, so a plain hash is enough.
	SHA256 string `json:"sha256"`

	ctx    context.Context
	revoke context.CancelCauseFunc
}

// Store holds the pairings and the requests for one. It is safe for concurrent use.
type Store struct {
	// path is empty if pairings are kept only in memory.
	path string
	// changing is held while the file is written, so that look-ups need not wait for the disk.
	changing sync.Mutex

	mu sync.Mutex
	// records is replaced as a whole, and never changed in place.
	records  []*record
	requests []*Request
	// asked holds the requests of the last minute, oldest first, for the rate limit.
	asked []asked
	// searches counts the codes that each person has tried since searchesSince.
	searches      map[string]int
	searchesSince time.Time
}

// Open reads the pairings that are kept under dir. With no dir they last as long as the store.
func Open(dir string) (*Store, error) {
	s := &Store{path: fileUnder(dir)}
	var err error
	s.records, err = read(s.path)
	for _, r := range s.records {
		r.ctx, r.revoke = context.WithCancelCause(context.Background())
	}
	return s, err
}

func (s *Store) current() []*record {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.records
}

// replaceLocked saves a new list of pairings, and uses it once it is on disk. The caller holds Store.changing.
func (s *Store) replaceLocked(records []*record) error {
	if err := write(s.path, records); err != nil {
		return fmt.Errorf("the pairings could not be saved, so nothing has changed: %w", err)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.records = records
	return nil
}

func hash(token string) string {
	sum := sha256.Sum256([]byte(token))
	return hex.EncodeToString(sum[:])
}

// grantLocked makes a pairing and returns its token. The caller holds Store.changing.
func (s *Store) grantLocked(page Page) (string, error) {
	records, token := s.current(), "paired."+rand.Text()+rand.Text()
	if len(records) >= MaxPairings {
		return "", fmt.Errorf("the limit of %d pairings is reached; revoke one first", MaxPairings)
	}
	granted := Pairing{ID: rand.Text()[:12], Origin: page.Origin, Name: page.Name, Created: time.Now().UTC(), Browser: page.Browser}
	r := &record{Pairing: granted, SHA256: hash(token)}
	r.ctx, r.revoke = context.WithCancelCause(context.Background())
	return token, s.replaceLocked(append(slices.Clone(records), r))
}

// Revoke ends a pairing, and with it the context that [Store.Find] gave out.
func (s *Store) Revoke(id string) error {
	s.changing.Lock()
	defer s.changing.Unlock()
	records := s.current()
	i := slices.IndexFunc(records, func(r *record) bool { return r.ID == id })
	if i < 0 {
		return ErrNoPairing
	}
	if err := s.replaceLocked(slices.Delete(slices.Clone(records), i, i+1)); err != nil {
		return err
	}
	records[i].revoke(ErrRevoked)
	return nil
}

// Find returns the pairing of a token and a context that ends when it is revoked, or a nil context.
func (s *Store) Find(token string) (Pairing, context.Context) {
	sum := hash(token)
	for _, r := range s.current() {
		if r.SHA256 == sum {
			return r.Pairing, r.ctx
		}
	}
	return Pairing{}, nil
}

// HasOrigin reports whether any pairing is for this origin.
func (s *Store) HasOrigin(origin string) bool {
	return slices.ContainsFunc(s.current(), func(r *record) bool { return r.Origin == origin })
}

// Pairings returns the pairings, oldest first.
func (s *Store) Pairings() []Pairing {
	all := []Pairing{}
	for _, r := range s.current() {
		all = append(all, r.Pairing)
	}
	return all
}
