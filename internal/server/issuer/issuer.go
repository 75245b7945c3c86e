// Package issuer accepts the JWTs of one OIDC provider. Begin with [Issuer.Verify], which turns a JWT into a
// credential. claims.go derives the scope from its claims, and keys.go keeps the provider's keys current.
package issuer

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"log/slog"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"

	"github.com/mcpbridge/mcpbridge/internal/base/syncx"
	"github.com/mcpbridge/mcpbridge/internal/base/tokenfile"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
	"github.com/mcpbridge/mcpbridge/internal/server/auth"
)

const (
	// MaxJWT is the longest that is read.
	MaxJWT = 16 << 10
	// maxVerified is how many are remembered, so that their signatures are checked once.
	maxVerified = 10_000
)

// Config has the fields of bridge.OIDC.
type Config struct {
	Issuer, Audience, Tenant       string
	Sessions, Tools, Events, Names []string
	Administrators                 string
	Client                         *http.Client
	User                           string
}

// Issuer is safe for concurrent use.
type Issuer struct {
	config Config
	client *http.Client
	loop   *syncx.Refresher

	mu       sync.RWMutex
	keys     *keySet
	verified map[[sha256.Size]byte]*verified
}

type verified struct {
	credential *auth.Credential
	audiences  []string
}

// New checks the configuration, and does not reach the provider. Its fetches end with ctx.
func New(ctx context.Context, config Config) (*Issuer, error) {
	if u, err := url.Parse(config.Issuer); err != nil || !secure(u) || u.User != nil || u.RawQuery != "" || u.Fragment != "" {
		return nil, errors.New("the OIDC issuer must be an https URL with no credentials or query; on loopback, http will do")
	}
	client := *cmp.Or(config.Client, http.DefaultClient)
	client.Transport = guarded{cmp.Or(client.Transport, http.DefaultTransport)}
	i := &Issuer{config: config, client: &client, keys: &keySet{}, verified: map[[sha256.Size]byte]*verified{}}
	i.loop = syncx.NewRefresher(func() error { return i.fetch(ctx) }, FetchGap, KeyLife-FetchGap)
	return i, config.check()
}

func secure(u *url.URL) bool {
	return u.Scheme == "https" && u.Host != "" || u.Scheme == "http" && tokenfile.IsLoopback(u.Hostname())
}

// Run keeps the provider's keys current until ctx ends.
func (i *Issuer) Run(ctx context.Context, log *slog.Logger) {
	i.loop.Run(ctx, func(err error) {
		if err != nil {
			log.Error("the OIDC provider's keys cannot be read; those that are known go on working",
				"issuer", i.config.Issuer, "error", wire.Quote(err.Error()))
		} else {
			log.Info("the OIDC provider's keys can be read again")
		}
	})
}

// IsJWT reports whether a secret has that form.
func IsJWT(secret string) bool {
	return strings.HasPrefix(secret, "ey") && strings.Count(secret, ".") == 2
}

func refused(why string) error {
	return wire.Errorf(wire.CodeInvalidRequest, wire.ReasonUnauthorized, "the JWT is refused: %s", why)
}

// Verify returns the credential of a JWT. Unless an audience is configured, one of the JWT's must be
// a resource that ours accepts. An error quotes nothing of the JWT; it is [auth.ErrUnavailable] if the
// provider would have to be asked, and cannot be.
func (i *Issuer) Verify(ctx context.Context, jwt string, ours func(resource string) bool) (*auth.Credential, error) {
	if len(jwt) > MaxJWT {
		return nil, refused("it is longer than the limit of 16 KiB")
	}
	sum := sha256.Sum256([]byte(jwt))
	i.mu.RLock()
	v, keys := i.verified[sum], i.keys
	i.mu.RUnlock()
	if v == nil {
		var err error
		v, keys, err = i.verify(ctx, jwt, keys)
		if err != nil {
			return nil, err
		}
		i.remember(sum, v, keys)
	}
	if i.config.Audience != "" {
		ours = func(audience string) bool { return audience == i.config.Audience }
	}
	switch {
	case !time.Now().Before(v.credential.Expires):
		return nil, refused("it has expired")
	case !slices.ContainsFunc(v.audiences, ours):
		return nil, refused("its audience is not " + cmp.Or(i.config.Audience, "this resource"))
	}
	return v.credential, nil
}

// verify checks a JWT's signature and claims. It also returns the keys that it used.
func (i *Issuer) verify(ctx context.Context, jwt string, keys *keySet) (*verified, *keySet, error) {
	signed, err := parse(jwt)
	if err != nil {
		return nil, nil, refused("it is malformed, or is not signed with a public-key algorithm")
	}
	// Verify checks the audience, of which there may be several that do.
	config := oidc.Config{SupportedSigningAlgs: algorithms, SkipClientIDCheck: true, InsecureSkipSignatureCheck: true}
	_, err = oidc.NewVerifier(i.config.Issuer, keys, &config).Verify(ctx, jwt) // only to refuse it without asking the provider
	if _, expired := errors.AsType[*oidc.TokenExpiredError](err); expired {
		return nil, nil, refused("it has expired, or has no exp")
	}
	if err != nil {
		return nil, nil, refused("its issuer is not " + i.config.Issuer + ", it is not valid yet, or its claims are malformed")
	}
	config.InsecureSkipSignatureCheck = false
	checked, err := oidc.NewVerifier(i.config.Issuer, keys, &config).Verify(ctx, jwt)
	if id := signed.Signatures[0].Header.KeyID; err != nil && !keys.has(id) {
		if i.loop.Fresh(ctx, FetchGap+fetchTimeout, func() bool { return i.current().has(id) }) != nil {
			return nil, nil, auth.ErrUnavailable
		}
		keys = i.current()
		checked, err = oidc.NewVerifier(i.config.Issuer, keys, &config).Verify(ctx, jwt)
	}
	var all claims
	if err != nil || checked.Claims(&all) != nil {
		return nil, nil, refused(errSignature.Error())
	}
	credential, err := i.config.credential(checked.Subject, all)
	if err != nil {
		return nil, nil, refused(err.Error())
	}
	credential.Expires = checked.Expiry
	return &verified{credential, checked.Audience}, keys, nil
}

func (i *Issuer) current() *keySet {
	i.mu.RLock()
	defer i.mu.RUnlock()
	return i.keys
}

func (i *Issuer) remember(sum [sha256.Size]byte, v *verified, keys *keySet) {
	i.mu.Lock()
	defer i.mu.Unlock()
	for other := range i.verified { // any will do, since it can be checked again
		if len(i.verified) < maxVerified {
			break
		}
		delete(i.verified, other)
	}
	if keys == i.keys {
		i.verified[sum] = v
	}
}
