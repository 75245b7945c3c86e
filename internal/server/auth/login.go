package auth

import (
	"context"
	"errors"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/core/access"
	"github.com/mcpbridge/mcpbridge/internal/core/store"
)

const (
	// LinkLife is how long an unused link works.
	LinkLife = 24 * time.Hour
	// PassLife is how long a browser stays logged in.
	PassLife = 7 * 24 * time.Hour
	// MaxLogins is how many links and passes a tenant may have.
	MaxLogins = 10_000
)

// Logins lets a person into a tenant's console without putting a token in a browser. The browser exchanges a
// link's one-time code for a pass. Both are stored as children of the credential that asked for the link,
// and so end with it. The operator's are hashed together with the bridge's token (the pepper), and so end
// when that is changed.
type Logins struct {
	keeper *Keeper
	pepper string
}

// Logins returns the logins of a bridge whose operator has this token.
func (k *Keeper) Logins(token string) *Logins { return &Logins{k, token} }

func pepperOf(parent, pepper string) string {
	if parent != Operator {
		return ""
	}
	return pepper
}

// passTerms returns what the pass of a credential has. Only an administrator can log in without being a user.
func passTerms(by *Credential) string {
	if by.User == "" {
		return terms{Scope: access.Administrator}.encode()
	}
	return terms{Scope: by.Scope, User: by.User}.encode()
}

// Code returns a one-time code for an administrator or a user.
func (d *Logins) Code(ctx context.Context, by *Credential) (string, error) {
	code, row := newSecret(kindLink, by.Tenant, by.Principal, pepperOf(by.Principal, d.pepper), until(by, LinkLife))
	// The label holds the time by which the pass must end. The asker may be a JWT, of which nothing else is stored.
	row.Scope, row.Label = passTerms(by), by.Expires.Format(time.RFC3339Nano)
	return code, d.keeper.addLogin(ctx, by, row)
}

// addLogin stores a login link or an authorisation code, unless the tenant has too many.
func (k *Keeper) addLogin(ctx context.Context, by *Credential, row *store.Token) error {
	return k.commit(ctx, by, store.TokenChange{Add: []*store.Token{row}, Check: func() error {
		if in := k.tenants[by.Tenant]; in != nil && in.consoles >= MaxLogins {
			return full("this tenant has reached the limit of %d login links and passes", MaxLogins)
		}
		return nil
	}})
}

// Redeem uses a code up, and returns a pass.
func (d *Logins) Redeem(ctx context.Context, code string) (string, error) {
	link, err := d.keeper.find(ctx, kindLink, code, d.pepper)
	if err != nil {
		return "", err
	}
	var asker Credential
	asker.Expires, err = time.Parse(time.RFC3339Nano, link.token.label)
	if err != nil {
		return "", ErrUnknown
	}
	pass, row := newSecret(kindPass, link.Tenant, link.Principal, pepperOf(link.Principal, d.pepper), until(&asker, PassLife))
	row.Scope = passTerms(link)
	return pass, d.keeper.commit(ctx, link, store.TokenChange{Revoke: link.row(), Add: []*store.Token{row}})
}

// Check returns the credential of a pass, which has the principal of whoever asked for its link.
func (d *Logins) Check(ctx context.Context, pass string) (*Credential, error) {
	return d.keeper.find(ctx, kindPass, pass, d.pepper)
}

// LogOut ends a pass.
func (d *Logins) LogOut(ctx context.Context, pass *Credential) error {
	return d.keeper.commit(ctx, pass, store.TokenChange{Revoke: pass.row()})
}

// End ends the pass with this ID, if there is one. It ends nothing of another kind, since the IDs of tokens are no secret.
func (d *Logins) End(ctx context.Context, id string) error {
	t, err := d.keeper.lookUp(ctx, id)
	if t == nil || t.kind != kindPass {
		return err
	}
	if err := d.LogOut(ctx, &t.Credential); !errors.Is(err, ErrUnknown) {
		return err
	}
	return nil
}
