package auth

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/base32"
	"encoding/hex"
	"encoding/json"
	"strings"
	"time"

	"golang.org/x/time/rate"

	"github.com/mcpbridge/mcpbridge/internal/core/access"
	"github.com/mcpbridge/mcpbridge/internal/core/store"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// These are the kinds of secret. Each is written <kind>_<id>_<random>, and none is accepted in place of another.
const (
	kindToken = "mcpb"
	kindLink  = "mcpblink"
	kindPass  = "mcpbpass"
	// These three belong to OAuth; see grant.go.
	kindCode    = "mcpbcode"
	kindAccess  = "mcpbaccess"
	kindRefresh = "mcpbrefresh"

	idLength     = 16
	secretLength = 26
	// tokenPrefix and an ID make a principal.
	tokenPrefix = "token:"
)

// token is a stored token, link or pass that has not ended. Nothing in it changes.
type token struct {
	Credential
	principal, kind, parent string
	sha256, label           string
	created                 time.Time
	// names are the names of hosts and senders that it owns.
	names  []string
	oauth  *Authorization
	paired bool
	size   int
	timer  *time.Timer // nil if it never expires
}

// terms is what the column "scope" of a token's row holds.
type terms struct {
	access.Scope
	User string `json:"user,omitempty"`
	// OAuth is set for a grant, and for its code and tokens.
	OAuth *Authorization `json:"oauth,omitempty"`
	// Paired is set for the token of a page that was approved in the console.
	Paired bool `json:"paired,omitempty"`
}

// ownsNames reports whether a token owns the names that its scope spells out. A user's token does not, since each
// user may have a host of the same name. Nor does a pairing.
func (t terms) ownsNames() bool { return t.User == "" && !t.Paired }

func (t terms) encode() string { return string(wire.Marshal(t)) }

func (t *token) terms() terms { return terms{t.Scope, t.User, t.oauth, t.paired} }

func (t *token) stopTimer() {
	if t.timer != nil {
		t.timer.Stop()
	}
}

// tenant indexes one tenant's tokens. It exists while the tenant has any.
type tenant struct {
	tokens   map[string]*token // by principal, of every kind
	paired   map[string]*token // those of them that are pairings
	consoles int               // how many of those are links, passes and authorisation codes
	size     int
	owners   map[string]map[string]int // by name, how many tokens of each parent own it
	minting  *rate.Limiter
}

// addLocked puts a row of the database into the copy in memory.
func (k *Keeper) addLocked(row store.Token) {
	t := &token{
		principal: row.Principal, kind: row.Kind, parent: row.Parent, sha256: row.SHA256, label: row.Label, created: row.Created,
		size: len(row.Scope) + len(row.Label),
	}
	var stored terms
	if err := json.Unmarshal([]byte(row.Scope), &stored); err != nil {
		k.node.Log.Error("a stored token is damaged, and will be refused", "principal", row.Principal, "error", err)
		return
	}
	t.Credential = Credential{
		Tenant:    row.Tenant,
		Principal: row.Principal,
		User:      stored.User,
		Scope:     stored.Scope,
		Expires:   row.Expires,
		token:     t,
	}
	t.oauth, t.paired = stored.OAuth, stored.Paired
	if t.oauth != nil {
		t.Resource = t.oauth.Resource
	}
	if t.kind != kindToken {
		t.Principal = t.parent
	} else if stored.ownsNames() {
		t.names = t.Scope.ExactNames()
	}
	if !t.Expires.IsZero() {
		t.timer = k.later(time.Until(t.Expires), func() { k.expire(t) })
	}
	if k.tenants[t.Tenant] == nil {
		k.tenants[t.Tenant] = &tenant{
			tokens:  map[string]*token{},
			paired:  map[string]*token{},
			owners:  map[string]map[string]int{},
			minting: rate.NewLimiter(MintRate, 2*MintRate),
		}
	}
	k.tokens[t.principal], k.tenants[t.Tenant].tokens[t.principal] = t, t
	if t.paired {
		k.tenants[t.Tenant].paired[t.principal] = t
	}
	k.countLocked(t, 1)
}

// removeLocked forgets a token, if it is known.
func (k *Keeper) removeLocked(principal string) {
	t := k.tokens[principal]
	if t == nil {
		return
	}
	t.stopTimer()
	k.ended.addToken(t)
	k.countLocked(t, -1)
	delete(k.tokens, principal)
	delete(k.tenants[t.Tenant].paired, principal)
	delete(k.tenants[t.Tenant].tokens, principal)
	if len(k.tenants[t.Tenant].tokens) == 0 {
		delete(k.tenants, t.Tenant)
	}
}

// countLocked adds a token to the tallies if n is 1, and takes it out if n is -1. When a name gets its first
// owner, other hosts with that name are disconnected.
func (k *Keeper) countLocked(t *token, n int) {
	in := k.tenants[t.Tenant]
	if t.kind == kindLink || t.kind == kindPass || t.kind == kindCode {
		in.consoles += n
		return
	}
	in.size += n * t.size
	for _, name := range t.names {
		if in.owners[name] == nil {
			in.owners[name] = map[string]int{}
			k.holds.end(holdKey{tenant: t.Tenant, name: name})
		}
		tally(in.owners[name], t.parent, n)
		if len(in.owners[name]) == 0 {
			delete(in.owners, name)
		}
	}
	if t.Scope.Attach != nil {
		for _, origin := range t.Scope.Attach.Origins {
			tally(k.origins, origin, n)
		}
	}
}

func tally(counts map[string]int, key string, n int) {
	counts[key] += n
	if counts[key] == 0 {
		delete(counts, key)
	}
}

// newSecret returns a secret and its row, which has only a hash of it and of the pepper.
func newSecret(kind, tenant, parent, pepper string, expires time.Time) (string, *store.Token) {
	return newSecretWithID(strings.ToLower(rand.Text()[:idLength]), kind, tenant, parent, pepper, expires)
}

// idFrom derives an ID from a secret, which cannot be recovered from it.
func idFrom(secret string) string {
	sum := sha256.Sum256([]byte("id " + secret))
	return strings.ToLower(base32.StdEncoding.EncodeToString(sum[:])[:idLength])
}

func newSecretWithID(id, kind, tenant, parent, pepper string, expires time.Time) (string, *store.Token) {
	secret := kind + "_" + id + "_" + rand.Text()[:secretLength]
	return secret, &store.Token{
		Principal: tokenPrefix + id, Kind: kind, Tenant: tenant, Parent: parent, SHA256: hash(secret, pepper),
		Created: time.Now().UTC().Truncate(time.Millisecond), Expires: expires.UTC().Truncate(time.Millisecond),
	}
}

// hash needs no salt or stretching, since a secret is random and long.
func hash(secret, pepper string) string {
	sum := sha256.Sum256([]byte(secret + pepper))
	return hex.EncodeToString(sum[:])
}

func idOf(kind, secret string) (id string, ok bool) {
	rest, ok := strings.CutPrefix(secret, kind+"_")
	id, random, _ := strings.Cut(rest, "_")
	return id, ok && len(id) == idLength && len(random) == secretLength
}

// IsToken reports whether a secret has the form of a minted token.
func IsToken(secret string) bool {
	_, ok := idOf(kindToken, secret)
	return ok
}

// Find returns the credential of a minted token, or [ErrUnknown] or [ErrUnavailable]. For one that
// the node knows it asks no database.
func (k *Keeper) Find(ctx context.Context, secret string) (*Credential, error) {
	return k.find(ctx, kindToken, secret, "")
}

// find checks a secret of one kind. The pepper is used only for what the operator has made.
func (k *Keeper) find(ctx context.Context, kind, secret, pepper string) (*Credential, error) {
	id, ok := idOf(kind, secret)
	if !ok {
		return nil, ErrUnknown
	}
	t, err := k.lookUp(ctx, id)
	if err != nil {
		return nil, err
	}
	if t == nil || t.kind != kind || past(t.Expires) ||
		subtle.ConstantTimeCompare([]byte(hash(secret, pepperOf(t.parent, pepper))), []byte(t.sha256)) != 1 {
		return nil, ErrUnknown
	}
	return &t.Credential, nil
}

// lookUp returns nil if there is no such token on any node.
func (k *Keeper) lookUp(ctx context.Context, id string) (*token, error) {
	if t := k.known(tokenPrefix + id); t != nil {
		return t, nil
	}
	err := k.fresh(ctx)
	return k.known(tokenPrefix + id), err
}

func (k *Keeper) known(principal string) *token {
	k.mu.RLock()
	defer k.mu.RUnlock()
	return k.tokens[principal]
}

// HasOrigin reports whether any token lets a page of this origin attach.
func (k *Keeper) HasOrigin(origin string) bool {
	k.mu.RLock()
	defer k.mu.RUnlock()
	return k.origins[origin] > 0
}
