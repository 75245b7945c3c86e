// Package oauth logs in to remote servers, and keeps their tokens fresh.
//
// Begin at [Account.Login], whose steps are in challenge.go (asking the server), discover.go (finding
// its provider), client.go (a client ID) and callback.go (the browser). A running bridge-client uses
// [Account.Token], in refresh.go. Both work on the file that store.go keeps.
package oauth

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/gofrs/flock"
	"golang.org/x/oauth2"

	"github.com/mcpbridge/mcpbridge/internal/base/datadir"
)

// Account is the login to one server. It is kept in a file, so a running bridge-client sees what
// the login command did. It is safe for concurrent use.
type Account struct {
	server   *url.URL
	path     string
	lockPath string
	client   *http.Client

	mu      sync.Mutex // It is held during a refresh, since a refresh token may be good only once.
	revoked string     // A refresh token that was refused, and is not tried again.
}

const (
	// format is that of the files we write. Each one has a fixture in testdata, which every later version must read.
	format       = 1
	maxRedirects = 5
	// lockTimeout outlasts the slowest refresh of another process, which is four requests.
	lockTimeout = 5 * Timeout
)

// record is what a refresh and the next login need.
type record struct {
	Format       int       `json:"format"`
	AccessToken  string    `json:"access_token"`
	RefreshToken string    `json:"refresh_token,omitempty"`
	Expiry       time.Time `json:"expiry,omitzero"`
	TokenURL     string    `json:"token_url"`
	// AuthMethod is a token_endpoint_auth_method, or empty to try both.
	AuthMethod   string `json:"auth_method,omitempty"`
	ClientID     string `json:"client_id"`
	ClientSecret string `json:"client_secret,omitempty"`
	Resource     string `json:"resource"`
	// Scope is what the login asked for, and NeededScope what calls have been refused for since.
	// Both are optional, and releases that do not know them pass over them.
	Scope       string `json:"scope,omitempty"`
	NeededScope string `json:"needed_scope,omitempty"`
}

var authMethods = map[oauth2.AuthStyle]string{oauth2.AuthStyleInParams: authPost, oauth2.AuthStyleInHeader: authBasic}

func (r *record) setToken(t *oauth2.Token) {
	r.Format, r.AccessToken, r.RefreshToken, r.Expiry = format, t.AccessToken, t.RefreshToken, t.Expiry
}

func (r *record) authStyle() oauth2.AuthStyle {
	for style, method := range authMethods {
		if method == r.AuthMethod {
			return style
		}
	}
	return oauth2.AuthStyleAutoDetect
}

// Open returns the account for a server under the data directory, which may be empty for the default.
func Open(server *url.URL, data string, transport http.RoundTripper) (*Account, error) {
	dir, err := datadir.Path(data, "oauth")
	if err != nil {
		return nil, err
	}
	name := fmt.Sprintf("%.16x", sha256.Sum256([]byte(server.String())))
	return &Account{
		server:   server,
		path:     filepath.Join(dir, name+".json"),
		lockPath: filepath.Join(dir+"-locks", name),
		client:   &http.Client{Transport: transport, Timeout: Timeout, CheckRedirect: checkRedirect},
	}, nil
}

// checkRedirect keeps a redirect from sending a form with credentials to another host.
func checkRedirect(next *http.Request, before []*http.Request) error {
	first := before[0]
	movesForm := first.Method != http.MethodGet && first.URL.Host != next.URL.Host
	if len(before) > maxRedirects || first.URL.Scheme != next.URL.Scheme || movesForm {
		return http.ErrUseLastResponse
	}
	return nil
}

// load returns nil if there was no login.
func (a *Account) load() (*record, error) {
	content, err := os.ReadFile(a.path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	var r struct {
		record
		// A file with no format has these in the library's own form.
		Token *oauth2.Token    `json:"token"`
		Style oauth2.AuthStyle `json:"auth_style"`
	}
	err = json.Unmarshal(content, &r)
	if r.Format == 0 && r.Token != nil {
		r.AuthMethod = authMethods[r.Style]
		r.setToken(r.Token)
	}
	if r.Format > format {
		return nil, fmt.Errorf("%s has format %d, from a newer bridge-client; upgrade this one, or log in again", a.path, r.Format)
	}
	if err != nil || r.Format != format || r.AccessToken == "" {
		return nil, fmt.Errorf("%s is damaged; log in again", a.path)
	}
	return &r.record, nil
}

// withFileLock runs change while no other process changes the file. Reading needs no lock, since
// the file is replaced as a whole.
func (a *Account) withFileLock(change func() error) error {
	if err := datadir.MakePrivate(filepath.Dir(a.lockPath)); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.Background(), lockTimeout)
	defer cancel()
	lock := flock.New(a.lockPath)
	if _, err := lock.TryLockContext(ctx, 20*time.Millisecond); err != nil {
		return fmt.Errorf("%s cannot be locked: %w", a.lockPath, err)
	}
	defer func() { _ = lock.Unlock() }() // The end of the process frees it too.
	return change()
}

// save must be called within withFileLock.
func (a *Account) save(r *record) error {
	content, err := json.Marshal(r) //nolint:gosec // storing the secret is the point
	if err != nil {
		return err
	}
	return datadir.Save(a.path, append(content, '\n'), datadir.Replace)
}

// Logout deletes the tokens, and reports whether there were any.
func (a *Account) Logout() (bool, error) {
	err := a.withFileLock(func() error { return os.Remove(a.path) })
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return err == nil, err
}
