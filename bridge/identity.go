package bridge

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/core/access"
	"github.com/mcpbridge/mcpbridge/internal/protocol/ident"
	"github.com/mcpbridge/mcpbridge/internal/server/auth"
)

// ErrUnavailable is what [Options.Authenticate] returns or wraps when it cannot tell just now.
// Hosts and agents then try again; after any other error, a host stops for good.
var ErrUnavailable = errors.New("the credential cannot be checked just now")

// Identity is who sent a request, as [Options.Authenticate] has found.
type Identity struct {
	// Tenant is "default" if it is empty.
	Tenant string
	// Subject is the same for all requests of one user or program, and is no secret: hosts and records
	// have it in the principal "app:<tenant>:<subject>". MCP sessions, tasks and webhooks belong to that,
	// so all who have no subject can use each other's. It is at most 256 bytes.
	Subject string
	// Scope is what it may do. Nil is any attaching and calling, and nothing else.
	Scope *Scope
	// Expires ends the socket or request, and any webhook or token that this makes. Zero is never.
	// To end them sooner, see [Bridge.Revoke].
	Expires time.Time
	// User, if set, is the person whom it belongs to. It is literal text of at most 128 bytes, and never a
	// pattern. Its hosts are then personal, and its sessions are that user's own. Subject defaults to it.
	User string
}

// Scope is what an [Identity] may do in its tenant. It must allow something. In each of its lists,
// * is any run of characters.
type Scope struct {
	Attach *AttachScope
	Call   *CallScope
	// Mint lets it make tokens within Attach and Call, and list and revoke those.
	Mint bool
	// Administer is everything in the tenant, its console and all its tokens too. It goes alone.
	Administer bool
	// Metrics lets it read /metrics, which counts all tenants. It goes alone.
	Metrics bool
}

// AttachScope is what a host may be.
type AttachScope struct {
	// Names are those that it may have, unless a token owns them.
	Names []string
	// Locations, unless nil, are those of which it must have one.
	Locations []string
	// Sessions, unless nil, are the only ones whose calls it can get.
	Sessions []string
}

// CallScope is what an agent may use.
type CallScope struct {
	// Tools and Events are those that it may use, named as on /mcp. A nil list allows none.
	Tools, Events []string
	// Sessions, unless nil, are the only ones that it may name.
	Sessions []string
}

var attachAndCall = access.Scope{Attach: access.Administrator.Attach, Call: access.Administrator.Call}

// normal checks the scope and converts it to the form that the bridge compares.
func (s *Scope) normal() (access.Scope, error) {
	if s == nil {
		return attachAndCall, nil
	}
	scope := access.Scope{Mint: s.Mint, Administer: s.Administer, Metrics: s.Metrics}
	if a := s.Attach; a != nil {
		scope.Attach = &access.Attach{Names: a.Names, Locations: a.Locations, Sessions: a.Sessions}
	}
	if c := s.Call; c != nil {
		scope.Call = &access.Call{Tools: c.Tools, Events: c.Events, Sessions: c.Sessions}
	}
	return scope.Normal()
}

// subjectIn returns a credential, with no scope yet, for one of the embedder's users.
func subjectIn(tenant, subject string) (*auth.Credential, error) {
	tenant = cmp.Or(tenant, access.DefaultTenant)
	if ident.CheckSession(subject) != nil {
		return nil, fmt.Errorf("a subject is at most %d bytes of text with no control characters", ident.MaxText)
	}
	return &auth.Credential{Tenant: tenant, Principal: auth.Subject("app", tenant, subject)}, ident.CheckTenant(tenant)
}

func (id *Identity) credential(revocations int64) (*auth.Credential, error) {
	who, err := subjectIn(id.Tenant, cmp.Or(id.Subject, id.User))
	if err == nil && id.User != "" {
		err = ident.CheckUser(id.User)
	}
	if err != nil {
		return nil, err
	}
	who.User = id.User
	who.Expires, who.Revocable = id.Expires, &revocations
	who.Scope, err = id.Scope.normal()
	return who, err
}

// Revoke ends the sockets, requests, sessions, webhooks, tokens and console logins of an [Identity], on
// every node. Have [Options.Authenticate] refuse it first, or it can come straight back.
func (b *Bridge) Revoke(ctx context.Context, tenant, subject string) error {
	who, err := subjectIn(tenant, subject)
	if err != nil {
		return err
	}
	return b.guard.keeper.RevokeSubject(ctx, who.Tenant, who.Principal)
}
