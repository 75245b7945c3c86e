package agentcmd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"regexp"
	"strings"
	"sync/atomic"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/base/datadir"
	"github.com/mcpbridge/mcpbridge/internal/base/syncx"
	"github.com/mcpbridge/mcpbridge/internal/protocol/rpc"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

const heartbeat = 10 * time.Second

// outcomeEvent is the event type that carries the outcomes of patterns.
const outcomeEvent = "bridge.pattern"

var allOutcomes = wire.Raw(`["matched","inconclusive","budget_exceeded"]`)

// Watch follows one type of event, across restarts of the bridge and its host.
type Watch struct {
	Name      string
	Arguments wire.Raw
	// Count is how many events to stop after, if not zero.
	Count int
	// CursorFile, if set, is where the position is kept between runs.
	CursorFile string
	// Handle gets each event and each gap as a line of JSON. An error stops the watch before it.
	Handle func(ctx context.Context, line []byte) error

	Connect func() (wire.Socket, error)
	Limit   int
	Log     *slog.Logger

	cursor string
	seen   int  // how many events were handled
	warns  bool // it gets every outcome of patterns, and only warns of those that are no match
	opened bool // a stream has worked once, so later failures are retried
}

// final ends the watch rather than one stream. Its error is nil if the watch has done its work.
type final struct{ error }

// Run returns nil when ctx ends or the count is reached.
func (w *Watch) Run(ctx context.Context) error {
	if err := w.loadCursor(); err != nil {
		return err
	}
	// By default only matches are sent. Whoever waits for an absence would then never learn that it could not be decided.
	if w.Name == outcomeEvent && !w.Arguments.Get("outcomes").Exists() {
		w.Arguments, w.warns = w.Arguments.Object().With("outcomes", allOutcomes).Raw(), true
	}
	var backoff syncx.Backoff
	for {
		began := time.Now()
		err := w.follow(ctx)
		if ctx.Err() != nil {
			return nil //nolint:nilerr // it was asked to stop, which also interrupts a handler
		}
		if stop, ok := errors.AsType[final](err); ok {
			return stop.error
		}
		if !w.opened {
			return err
		}
		w.Log.Warn("the stream has ended, and will be resumed", "cause", err)
		backoff.Wait(ctx, time.Since(began))
	}
}

func (w *Watch) loadCursor() error {
	if w.CursorFile == "" {
		return nil
	}
	f, err := os.Open(w.CursorFile)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	defer f.Close()
	content, err := readText(f, 400)
	if _, unreadable := errors.AsType[*fs.PathError](err); unreadable {
		return err
	}
	w.cursor = strings.TrimSpace(string(content))
	// A wrong path must not cost the user a file.
	if err != nil || w.cursor != "" && !cursorForm.MatchString(w.cursor) {
		return fmt.Errorf("%s holds something other than a cursor, and is left as it is", w.CursorFile)
	}
	return nil
}

var cursorForm = regexp.MustCompile(`^[A-Z0-9]+\.\d+\.\d+$`)

func (w *Watch) saveCursor(cursor string) error {
	if cursor == w.cursor || cursor == "" {
		return nil
	}
	w.cursor = cursor
	if w.CursorFile == "" {
		return nil
	}
	next := w.CursorFile + ".new"
	if err := os.WriteFile(next, []byte(cursor+"\n"), 0o600); err != nil {
		return err
	}
	return datadir.Replace(next, w.CursorFile)
}

// follow reads one stream to its end. Nothing is read while an event is handled, so a slow command
// leaves the rest in the bridge's log.
func (w *Watch) follow(ctx context.Context) error {
	socket, err := w.Connect()
	if err != nil {
		return final{err}
	}
	hangUp := func() { _ = socket.Close(wire.CloseNormal, "") } // a stateless connection has nothing to end
	defer hangUp()
	defer context.AfterFunc(ctx, hangUp)()
	var silent atomic.Bool
	silence := time.AfterFunc(time.Minute, func() {
		silent.Store(true)
		hangUp()
	})
	defer silence.Stop()
	receive := func() (*wire.Message, error) {
		m, bad, err := wire.Receive(socket, w.Limit)
		switch {
		case bad != nil:
			return nil, final{bad}
		case err != nil && silent.Load():
			return nil, errors.New("the bridge has fallen silent")
		case err != nil:
			return nil, fmt.Errorf("the stream cannot be read: %w", err)
		}
		return m, nil
	}
	// The connection learns from the list which arguments must be repeated in headers. If the bridge refuses
	// the list, it refuses the stream too, and says why.
	bridge := &rpc.Server{Revision: wire.Stateless}
	if err := socket.Write(bridge.Request(wire.MethodListEvents, nil).WithID(wire.Int(0)).Encode()); err != nil {
		return err
	}
	if _, err := receive(); err != nil {
		return err
	}
	request := bridge.Request(wire.MethodStreamEvents, wire.Object{}.WithText("name", w.Name).
		With("arguments", w.Arguments).WithText("cursor", w.cursor).With("heartbeatMs", wire.Int(heartbeat.Milliseconds())))
	if err := socket.Write(request.WithID(wire.Int(1)).Encode()); err != nil {
		return err
	}
	for {
		m, err := receive()
		silence.Stop()
		if err != nil {
			return err
		}
		if m.IsResponse() {
			if code := m.ErrorCode(); code != 0 && code != wire.CodeBridge && code != wire.CodeInternal {
				return final{m.Err()}
			}
			return cmp.Or(m.Err(), errors.New("the bridge has closed it"))
		}
		if err := w.take(ctx, m); err != nil || w.Count > 0 && w.seen == w.Count {
			return final{err}
		}
		silence.Reset(3 * heartbeat)
	}
}

// take handles one message of the stream, and then saves its cursor.
func (w *Watch) take(ctx context.Context, m *wire.Message) (err error) {
	cursor := m.Body.Get("cursor")
	switch m.Method {
	case wire.MethodEventsTerminated:
		return wire.PeerError(m.Body.Get("error"))
	case wire.MethodEventsError:
		w.Log.Warn("the source has a problem", "cause", wire.PeerError(m.Body.Get("error")))
	case wire.MethodEventsActive:
		if !w.opened {
			defer w.Log.Info("watching", "event", w.Name)
		}
		w.opened = true
		if m.Body.Get("truncated").IsTrue() {
			gap := wire.Object{}.With("gap", m.Meta.Get(wire.MetaGap).Object().Raw()).WithText("name", w.Name).With("cursor", cursor)
			err = w.Handle(ctx, append(gap.Raw(), '\n'))
		}
	case wire.MethodEvent:
		if outcome := m.Body.Get("data"); w.warns && outcome.Get("outcome").Text() != "matched" {
			w.warnUndecided(outcome)
			break
		}
		m.Meta = m.Meta.Without(wire.MetaSubscription)
		if len(m.Meta) == 0 {
			m.Meta = nil
		}
		w.seen++
		err = w.Handle(ctx, append(m.Payload(), '\n'))
	}
	if err != nil {
		return err
	}
	return w.saveCursor(cursor.Text())
}

func (w *Watch) warnUndecided(outcome wire.Raw) {
	causes := joinItems(outcome.Get("doubts"), ",", func(doubt wire.Raw) string { return doubt.Get("cause").Text() })
	w.Log.Warn(`a pattern could not be decided; to get such outcomes as events, give {"outcomes": `+string(allOutcomes)+`}`,
		"pattern", outcome.Get("name").Text(), "outcome", outcome.Get("outcome").Text(), "causes", causes)
}

// Line prints a line of JSON.
func (p Printer) Line(_ context.Context, line []byte) error { return p.print(string(line)) }
