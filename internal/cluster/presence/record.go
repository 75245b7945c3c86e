// Package presence copies hosts and pins between the routing tables of a cluster's nodes.
//
// A node's [Listener] asks the others about each tenant that it serves, and their [Feeds] send it that
// tenant's hosts and later changes. A node hears nothing of tenants that it does not serve.
package presence

import (
	"context"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/core/hostconn"
	"github.com/mcpbridge/mcpbridge/internal/core/routing"
	"github.com/mcpbridge/mcpbridge/internal/protocol/catalog"
	"github.com/mcpbridge/mcpbridge/internal/protocol/ident"
	"github.com/mcpbridge/mcpbridge/internal/protocol/rpc"
	"github.com/mcpbridge/mcpbridge/internal/protocol/schema"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// Each node opens one stream of the first service to each other, and sends notes on it. Each batch of
// updates comes on a stream beside that, so that no tenant's batch waits for another's.
const (
	serviceNotes   = "presence"
	serviceUpdates = "updates"
)

// note is a request from the node that listens. Exactly one of the fields after Socket is set.
type note struct {
	Tenant, Socket string `json:",omitempty"`

	Watch   int64     `json:",omitempty"` // the number for this tenant's updates
	Unwatch int64     `json:",omitempty"` // that number again
	Evict   *bool     `json:",omitempty"`
	Inherit time.Time `json:",omitzero"`
	Refresh bool      `json:",omitempty"`
}

// update comes from the node that has the sockets. The last update of a batch has no host, and is
// acknowledged by closing the stream.
type update struct {
	Watch  int64
	Host   *record       `json:",omitempty"`
	Pins   []routing.Pin `json:",omitempty"`
	Synced bool          `json:",omitempty"` // all that was there at the watch has been sent
}

// record describes one socket. It leaves out what the listener was sent before.
type record struct {
	routing.Listing
	Frozen, Stale bool            `json:",omitempty"`
	About         *about          `json:",omitempty"`
	Lists         map[string]list `json:",omitempty"` // by method
	Changed       []string        `json:",omitempty"` // capabilities
}

type about struct {
	ident.Labels
	Revision           string
	Capabilities, Info wire.Raw
	Answer             string
}

type list struct {
	Entries  []wire.Raw
	Withheld []catalog.Withheld `json:",omitempty"`
}

// sent holds the lists of one socket as a listener last got them.
type sent map[catalog.Kind]*catalog.List

// newRecord describes a socket to a listener, and updates before with the lists that it sends. Before is
// empty if the listener does not know the socket yet.
func newRecord(l routing.Listing, h *hostconn.Local, before sent) *record {
	// Stale is read before the lists, so that no old list passes for a fresh one.
	r := &record{Listing: l, Frozen: h.Frozen(), Stale: h.Stale(), Lists: map[string]list{}}
	if server := h.Server; len(before) == 0 {
		r.About = &about{h.Labels, server.Revision, server.Capabilities.Raw(), server.Info, string(server.Answer.Encode())}
	}
	for _, kind := range catalog.AllKinds {
		now, old := h.Cached(kind), before[kind]
		before[kind] = now
		if old == nil {
			old = &catalog.List{}
		}
		if now != old && (!now.Equal(old) || len(now.Withheld)+len(old.Withheld) > 0) {
			entries := make([]wire.Raw, len(now.Entries))
			for i, e := range now.Entries {
				entries[i] = e.Raw
			}
			r.Lists[kind.Method] = list{entries, now.Withheld}
		}
	}
	return r
}

func (a *about) read() (*hostconn.About, error) {
	answer, err := wire.Parse([]byte(a.Answer))
	return &hostconn.About{
		Labels: a.Labels,
		Server: &rpc.Server{Revision: a.Revision, Capabilities: a.Capabilities.Object(), Info: a.Info, Answer: answer},
	}, err
}

// lists reads the record's lists as if the host had sent them here.
func (r *record) lists(name string, nameLength int) map[catalog.Kind]*catalog.List {
	lists := map[catalog.Kind]*catalog.List{}
	for method, l := range r.Lists {
		kind, known := catalog.ListedBy(method)
		if !known {
			continue
		}
		source := catalog.Source{Name: name, NameLength: nameLength, CompileSchema: schema.Checker}
		source.Call = func(context.Context, string, wire.Object) (*wire.Message, error) {
			return wire.Result(wire.Object{{Key: kind.Field, Value: wire.Array(l.Entries)}}), nil
		}
		if read, err := source.Read(context.Background(), kind); err == nil {
			read.Withheld, lists[kind] = append(read.Withheld, l.Withheld...), read
		}
	}
	return lists
}
