// Package oauth logs in to remote servers, and keeps their tokens fresh.
package oauth

import (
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

	"golang.org/x/oauth2"

	"github.com/mcpbridge/mcpbridge/internal/base/datadir"
)

// Account is the login to one server. It is kept in a file, so a running bridge-client sees what
// the login command did. It is safe for concurrent use.
type Account struct {
	server *url.URL
	path   string
	client *http.Client

	mu      sync.Mutex // held during a refresh, since a refresh token may be good only once
	revoked string     // a refresh token that was refused, and is not tried again
}

// format is that of the files we write. Each one has a fixture in testdata, which every later version must read.
const format = 1

// record is what a refresh needs.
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
}

var authMethods = map[oauth2.AuthStyle]string{oauth2.AuthStyleInParams: "client_secret_post", oauth2.AuthStyleInHeader: "client_secret_basic"}

func (r *record) set(t *oauth2.Token) {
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
	name := fmt.Sprintf("%.16x.json", sha256.Sum256([]byte(server.String())))
	client := &http.Client{Transport: transport, Timeout: Timeout, CheckRedirect: onlyGets}
	return &Account{server: server, path: filepath.Join(dir, name), client: client}, nil
}

// onlyGets keeps a redirect from sending a form with credentials to another host.
func onlyGets(next *http.Request, before []*http.Request) error {
	first := before[0]
	if len(before) > 5 || first.URL.Scheme != next.URL.Scheme || first.Method != http.MethodGet && first.URL.Host != next.URL.Host {
		return http.ErrUseLastResponse
	}
	return nil
}

// load returns nil if there was no login.
func (a *Account) load() (*record, error) {
	content, err := os.ReadFile(a.path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	var r struct {
		record
		// A file with no format has these in the library's own form.
		Token *oauth2.Token    `json:"token"`
		Style oauth2.AuthStyle `json:"auth_style"`
	}
	if err = json.Unmarshal(content, &r); r.Format == 0 && r.Token != nil {
		r.AuthMethod = authMethods[r.Style]
		r.set(r.Token)
	}
	if r.Format > format {
		return nil, fmt.Errorf("%s has format %d, from a newer bridge-client; upgrade this one, or log in again", a.path, r.Format)
	} else if err != nil || r.Format != format || r.AccessToken == "" {
		return nil, fmt.Errorf("%s is damaged; log in again", a.path)
	}
	return &r.record, nil
}

// save stores r with a new token.
func (a *Account) save(r *record, t *oauth2.Token) error {
	r.set(t)
	content, err := json.Marshal(r) //nolint:gosec // storing the secret is the point
	if err != nil {
		return err
	}
	return datadir.Save(a.path, append(content, '\n'), os.Rename)
}

// Logout deletes the tokens, and reports whether there were any.
func (a *Account) Logout() (bool, error) {
	err := os.Remove(a.path)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return err == nil, err
}
