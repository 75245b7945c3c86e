package auth

// A token that is refused still says whose it was, so that its own tenant is told of the refusal, and no other.

import (
	"crypto/subtle"
	"encoding/json"
	"strings"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/core/store"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// MaxEnded is how many tokens that have ended a node remembers. The one that ended first makes way.
const MaxEnded = 10_000

// Owner says whose a credential is, or was. It lets nobody in.
type Owner struct {
	Tenant, User string
	// Ending says that the credential has expired or was revoked. It is empty if it has not.
	Ending string
}

// endedToken is what is remembered of a token that has expired or was revoked.
type endedToken struct {
	Owner
	sha256 string
}

// endedTokens holds the latest of those. Its zero value is empty.
type endedTokens struct {
	byPrincipal map[string]endedToken
	order       []string // their principals, oldest first
}

// add remembers a token, if it is of a kind with which hosts and agents come.
func (all *endedTokens) add(principal, kind string, t endedToken) {
	if _, known := all.byPrincipal[principal]; known || kind != kindToken && kind != kindAccess {
		return
	}
	if all.byPrincipal == nil {
		all.byPrincipal = map[string]endedToken{}
	}
	if len(all.order) == MaxEnded {
		delete(all.byPrincipal, all.order[0])
		all.order = all.order[1:]
	}
	all.byPrincipal[principal] = t
	all.order = append(all.order, principal)
}

// addToken remembers a token that this node has known.
func (all *endedTokens) addToken(t *token) {
	all.add(t.principal, t.kind, endedToken{Owner{t.Tenant, t.User, t.Ending()}, t.sha256})
}

// addRow remembers a token that had ended when this node read it.
func (all *endedTokens) addRow(row store.Token) {
	var stored terms
	_ = json.Unmarshal([]byte(row.Scope), &stored) // Without a user, only administrators are told of it.
	all.add(row.Principal, row.Kind, endedToken{Owner{row.Tenant, stored.User, ending(row.Label, row.Expires)}, row.SHA256})
}

// Owner returns whose a credential is. The credential itself cannot tell that it was revoked, but only that it has expired.
func (c *Credential) Owner() Owner {
	owner := Owner{Tenant: c.Tenant, User: c.User}
	if c.Expired() {
		owner.Ending = c.Ending()
	}
	return owner
}

// Ending says why a credential that has ended did so.
func (c *Credential) Ending() string {
	if c.token == nil {
		return ending("", c.Expires)
	}
	return ending(c.token.label, c.Expires)
}

func ending(label string, expires time.Time) string {
	name := "its credential"
	if label != "" {
		name = "its token " + wire.Quote(label)
	}
	if past(expires) {
		return name + " has expired"
	}
	return name + " was revoked"
}

// IsMinted reports whether a secret begins like one that a bridge has made for a tenant, of whatever kind.
func IsMinted(secret string) bool { return strings.HasPrefix(secret, kindToken) }

// OwnerOf returns the owner of a token or an OAuth access token, which may have ended. The whole secret must be right, so that
// nobody can put a refusal in a tenant's console with only an ID. It asks no database.
func (k *Keeper) OwnerOf(secret string) (owner Owner, known bool) {
	id, ok := idOf(kindToken, secret)
	if !ok {
		id, ok = idOf(kindAccess, secret)
	}
	if !ok {
		return Owner{}, false
	}
	k.mu.RLock()
	found, live := k.ended.byPrincipal[tokenPrefix+id], k.tokens[tokenPrefix+id]
	k.mu.RUnlock()
	if live != nil {
		found = endedToken{live.Owner(), live.sha256}
	}
	if subtle.ConstantTimeCompare([]byte(hash(secret, "")), []byte(found.sha256)) != 1 {
		return Owner{}, false
	}
	return found.Owner, true
}
