// Package console is the server's side of the console in web/console. [Source.Serve] sends an open console what
// has changed, and carries out the commands that it sends back.
package console

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"sync"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/core/access"
	"github.com/mcpbridge/mcpbridge/internal/core/activity"
	"github.com/mcpbridge/mcpbridge/internal/core/routing"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
	"github.com/mcpbridge/mcpbridge/internal/server/pairing"
)

const (
	// Interval is the time between two updates. A console samples the bridge, so a busy bridge does no more
	// work for it than an idle one, and a slow console holds nobody up.
	Interval = 200 * time.Millisecond
	// MaxCommand is the size of the largest message from a console.
	MaxCommand = 4096
)

// Source is what a console shows.
type Source struct {
	Table    *routing.Table
	Activity *activity.Log
	Tenant   string
	// Pairs is nil where pages cannot pair.
	Pairs Pairer
	// User is who has logged in, or empty.
	User string
	// Viewer is nil for an administrator. Anyone else is shown only what viewer.go lets through.
	Viewer *access.Viewer
	// NameLength is the longest name of a tool on /mcp.
	NameLength int
	// Auth says whether agents need a token.
	Auth bool
	// Local says that the bridge is on the console's own machine and serves no other, so that errors are shown by default.
	Local bool
	// Mints says whether this console may make tokens, and Operator whether it may see the status of the whole bridge.
	Mints, Operator bool
	// Warnings returns what is wrong with the node's storage, as a list for JSON.
	Warnings func() any
}

// Pairer is where a console approves pages.
type Pairer interface {
	// Requests returns the waiting requests that this console is shown.
	Requests() []*pairing.Request
	// Find adds to those the request whose page shows this code.
	Find(ctx context.Context, code string) error
	Approve(ctx context.Context, id, code string) error
	Deny(ctx context.Context, id string) error
	Pairings() []pairing.Pairing
	Revoke(ctx context.Context, id string) error
}

// command is a message from the console. Each is answered with its ID and perhaps an error.
type command struct {
	ID     int64  `json:"id"`
	Do     string `json:"do"`
	Target string `json:"target"`
	Code   string `json:"code"`
	On     bool   `json:"on"`
}

// feed is one console. Only the goroutine of Serve uses it.
type feed struct {
	Source
	sent      map[string][]byte
	lists     map[string]lists // as last sent, by the host's key
	revision  int64
	arguments activity.Watcher
	// showErrors is set while the console asks for what hosts have said of their errors.
	showErrors bool
}

// Serve sends a console whatever has changed, until its socket or ctx ends. It closes the socket.
func (s Source) Serve(ctx context.Context, socket wire.Socket) {
	ctx, cancel := context.WithCancel(ctx)
	commands := make(chan command)
	var workers sync.WaitGroup
	defer workers.Wait()
	defer cancel()
	workers.Go(func() {
		<-ctx.Done()
		_ = socket.Close(wire.CloseGoingAway, "") // the console dials again
	})
	workers.Go(func() {
		defer cancel()
		for {
			var c command
			if frame, _, err := socket.Read(); err != nil || json.Unmarshal(frame, &c) != nil {
				return
			}
			select {
			case commands <- c:
			case <-ctx.Done():
			}
		}
	})

	f := &feed{Source: s, arguments: activity.Watcher{Log: s.Activity}, sent: map[string][]byte{}}
	defer f.arguments.Switch(false)
	tick := time.NewTicker(Interval)
	defer tick.Stop()
	for update := f.changes(); len(update) == 0 || socket.Write(update.Raw()) == nil; {
		select {
		case <-ctx.Done():
			return
		case <-tick.C:
			update = f.changes()
		case c := <-commands:
			answer := wire.Object{}.With("id", wire.Int(c.ID))
			if err := f.execute(ctx, c); err != nil {
				answer = answer.WithText("error", err.Error())
			}
			update = f.changes().With("answer", answer.Raw())
		}
	}
}

// execute carries out one command.
func (f *feed) execute(ctx context.Context, c command) error {
	switch c.Do {
	case "arguments":
		if f.arguments.Switch(c.On) {
			f.revision = 0 // every call is sent again, as it may now be shown
		}
		return nil
	case "errors":
		f.showErrors, f.revision = c.On, 0
		return nil
	}
	if f.Pairs == nil {
		return errors.New("pages cannot pair here")
	}
	switch c.Do {
	case "find":
		return f.Pairs.Find(ctx, c.Code)
	case "approve":
		return f.Pairs.Approve(ctx, c.Target, c.Code)
	case "deny":
		return f.Pairs.Deny(ctx, c.Target)
	case "revoke":
		return f.Pairs.Revoke(ctx, c.Target)
	}
	return errors.New("there is no such command")
}

// changes returns the sections that differ from what was last sent. For calls and tools it returns only
// what is new.
func (f *feed) changes() (update wire.Object) {
	hosts, total, tools := f.hosts()
	requests, pairings := any([]struct{}{}), []pairing.Pairing{}
	if f.Pairs != nil {
		requests, pairings = f.Pairs.Requests(), f.Pairs.Pairings()
	}
	for _, section := range []struct {
		name  string
		value any
	}{
		{"auth", f.Auth},
		{"local", f.Local},
		{"mints", f.Mints},
		{"operator", f.Operator},
		{"tenant", f.Tenant},
		{"user", f.User},
		{"administers", f.Viewer == nil},
		{"warnings", f.Warnings()},
		{"pairing", f.Pairs != nil},
		{"hosts", hosts},
		{"totalHosts", total},
		{"refusals", f.visibleRefusals(f.Activity.Refusals())},
		{"requests", requests},
		{"pairings", pairings},
	} {
		if encoded := wire.Marshal(section.value); !bytes.Equal(encoded, f.sent[section.name]) {
			f.sent[section.name], update = encoded, update.With(section.name, encoded)
		}
	}
	if len(tools) > 0 {
		update = update.With("tools", wire.Marshal(tools))
	}
	if calls := f.calls(); len(calls) > 0 {
		update = update.With("calls", wire.Marshal(calls))
	}
	return update
}
