package bridge

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/core/access"
	"github.com/mcpbridge/mcpbridge/internal/server/auth"
	"github.com/mcpbridge/mcpbridge/internal/server/node"
	"github.com/mcpbridge/mcpbridge/internal/server/pairing"
)

var errNoSuchCode = errors.New("no page is showing that code; have the page ask again")

// pairDesk is where one console approves pages. Only that console's goroutine uses it.
type pairDesk struct {
	*guard
	pass   *auth.Credential
	tenant *node.Tenant
	// found are the requests whose codes were entered here.
	found []*pairing.Request
}

// keepsFile reports whether this is the console of whoever runs a single bridge. That console is shown every
// request, and its pairings are kept in a file, so that they work without authentication too.
func (d *pairDesk) keepsFile() bool {
	return d.pass.User == "" && d.pass.Tenant == access.DefaultTenant && !d.node.Clustered
}

func (d *pairDesk) Requests() []*pairing.Request {
	d.found = slices.DeleteFunc(d.found, func(r *pairing.Request) bool { return time.Now().After(r.Expires) })
	if !d.keepsFile() {
		return append([]*pairing.Request{}, d.found...)
	}
	all := d.pairs.Requests()
	for _, found := range d.found {
		if i := slices.IndexFunc(all, func(r *pairing.Request) bool { return r.ID == found.ID }); i >= 0 {
			all[i] = found
		}
	}
	return all
}

func (d *pairDesk) Pairings() []pairing.Pairing {
	all := []pairing.Pairing{}
	if d.keepsFile() {
		all = d.pairs.Pairings()
	}
	for _, p := range d.keeper.Pairings(d.pass) {
		all = append(all, pairing.Pairing{ID: p.ID, Origin: p.Origin, Name: p.Name, Created: p.Created, Browser: p.Browser, User: p.User})
	}
	return all
}

// carry has an order carried out on whichever node its request waits.
func (d *pairDesk) carry(ctx context.Context, order pairing.Order) *pairing.Request {
	if r := d.pairs.Carry(order); r != nil {
		return r
	}
	return d.node.OrderPairing(ctx, order)
}

func (d *pairDesk) Find(ctx context.Context, code string) error {
	if err := d.pairs.CountSearch(auth.Subject("user", d.pass.Tenant, d.pass.User)); err != nil {
		return err
	}
	r := d.carry(ctx, pairing.Order{Code: code})
	if r == nil {
		return errNoSuchCode
	}
	d.forget(r.ID)
	d.found = append(d.found, &pairing.Request{Page: r.Page, ID: r.ID, Expires: r.Expires, Code: code, CodeStart: r.CodeStart, FoundBy: code})
	return nil
}

func (d *pairDesk) forget(id string) {
	d.found = slices.DeleteFunc(d.found, func(r *pairing.Request) bool { return r.ID == id })
}

// request returns one that this console is shown.
func (d *pairDesk) request(id string) (*pairing.Request, error) {
	requests := d.Requests()
	i := slices.IndexFunc(requests, func(r *pairing.Request) bool { return r.ID == id })
	if i < 0 {
		return nil, pairing.ErrGone
	}
	return requests[i], nil
}

func (d *pairDesk) Approve(ctx context.Context, id, code string) error {
	r, err := d.request(id)
	if err != nil {
		return err
	}
	if err := d.tenant.Table.CheckName(r.Name); err != nil {
		return err
	}
	if d.taken(&auth.Credential{Tenant: d.pass.Tenant}, r.Name) {
		return errOwned
	}
	if d.keepsFile() {
		return d.pairs.Approve(id, code)
	}
	if err := r.CheckCode(code); err != nil {
		return err
	}
	secret, tokenID, err := d.keeper.Pair(ctx, d.pass, r.Origin, r.Name, r.Browser)
	if err != nil {
		return err
	}
	d.forget(id)
	if d.carry(ctx, pairing.Order{Code: r.Code, ID: id, Token: secret}) == nil {
		_, err = d.keeper.Revoke(ctx, d.pass, tokenID)
		return errors.Join(pairing.ErrGone, err)
	}
	return nil
}

func (d *pairDesk) Deny(ctx context.Context, id string) error {
	r, err := d.request(id)
	if err != nil {
		return err
	}
	d.forget(id)
	d.carry(ctx, pairing.Order{Code: r.Code, ID: id, Deny: true}) // If it is over already, that is as good.
	return nil
}

func (d *pairDesk) Revoke(ctx context.Context, id string) error {
	if slices.ContainsFunc(d.keeper.Pairings(d.pass), func(p auth.Pairing) bool { return p.ID == id }) {
		_, err := d.keeper.Revoke(ctx, d.pass, id)
		return err
	}
	if !d.keepsFile() {
		return pairing.ErrNoPairing
	}
	return d.pairs.Revoke(id)
}
