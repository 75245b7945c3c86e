// Package ws adapts coder/websocket to [wire.Socket], and finds dead peers by pinging them. Begin with
// [Accept] or [Dial], which return a [Conn]. buffer.go keeps a slow network from ending the connection.
package ws

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/coder/websocket"

	"github.com/mcpbridge/mcpbridge/internal/protocol/membudget"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

const (
	// Subprotocol is what a host offers and the bridge selects.
	Subprotocol = "mcp"
	// DefaultKeepalive is the time between pings.
	DefaultKeepalive = 15 * time.Second

	missedPings = 3
	closeWait   = 2 * time.Second
	fragment    = 64 << 10
	maxReason   = 123 // what a close frame can hold
)

var (
	_ wire.Stirrer   = (*Conn)(nil)
	_ wire.TryWriter = (*Conn)(nil)
)

// Conn is a [wire.Socket]. It must be closed. While idle it has no goroutine.
type Conn struct {
	conn *websocket.Conn
	// buffer is nil if someone else opened the connection.
	buffer    *writeBuffer
	limit     int
	keepalive time.Duration
	room      *membudget.Budget
	// hold is the room in the budget that the last frame takes.
	hold   *membudget.Hold
	ctx    context.Context
	cancel context.CancelCauseFunc
	// heard is true if a message has moved since the last ping was due.
	heard   atomic.Bool
	stirred atomic.Bool
	// waiting is true while Read waits for room in the budget. The silence is then not the peer's fault.
	waiting atomic.Bool

	pinger *time.Timer
	// pinging counts the ping that is scheduled or running.
	pinging sync.WaitGroup
	missed  int
}

// Wrap takes over conn. A message past limit is skipped, and reported as a [*wire.BadFrame].
// Prefer [Accept] and [Dial], whose sockets outlast a write that is held up for five seconds.
func Wrap(conn *websocket.Conn, limit int, keepalive time.Duration) *Conn {
	return newConn(conn, nil, limit, keepalive, nil)
}

func newConn(conn *websocket.Conn, l *writeBuffer, limit int, keepalive time.Duration, room *membudget.Budget) *Conn {
	conn.SetReadLimit(-1)
	c := &Conn{conn: conn, buffer: l, limit: limit, keepalive: keepalive, room: room}
	c.ctx, c.cancel = context.WithCancelCause(context.Background())
	c.pinger = time.AfterFunc(math.MaxInt64, c.ping) // The timer must be stored before it can fire.
	c.pingIn(keepalive)
	return c
}

func (c *Conn) pingIn(wait time.Duration) {
	c.pinging.Add(1)
	c.pinger.Reset(wait)
	if c.ctx.Err() != nil {
		c.stopPinger()
	}
}

func (c *Conn) stopPinger() {
	if c.pinger.Stop() {
		c.pinging.Done()
	}
}

// ping checks that the peer is alive, and schedules the next check. It sends no ping while messages move:
// a peer that is busy sending may not get to write its pong in time, and coder/websocket would then end
// the connection.
func (c *Conn) ping() {
	defer c.pinging.Done()
	next := time.Now().Add(c.keepalive)
	c.missed++
	if c.heard.Swap(false) || c.waiting.Load() || c.answers(next) {
		c.missed = 0
	}
	if c.missed < missedPings {
		c.pingIn(time.Until(next))
	} else {
		c.drop(fmt.Errorf("the peer answered none of %d pings", missedPings))
	}
}

// answers sends a ping, and reports whether the peer shows any life by the deadline.
func (c *Conn) answers(deadline time.Time) bool {
	ctx, cancel := context.WithDeadline(c.ctx, deadline)
	defer cancel()
	if c.buffer != nil {
		c.buffer.heard.Store(false)
	}
	if c.conn.Ping(ctx) == nil {
		return true
	}
	<-ctx.Done() // it may have failed at once
	return c.heard.Load() || c.buffer != nil && c.buffer.heard.Load()
}

// drop ends the connection with no closing handshake.
func (c *Conn) drop(cause error) {
	c.cancel(cause)
	if c.buffer != nil {
		c.buffer.cut()
	}
}

// Read returns the next frame, or io.EOF after a close with code 1000. A large frame keeps its
// room until the next Read.
func (c *Conn) Read() (frame []byte, binary bool, err error) {
	c.TakeHold().Release()
	// Without a write buffer to cut, only the end of a read's context makes the library drop the connection.
	// Watching a context costs time for each part of each frame, so it is done only then.
	ctx := c.ctx
	if c.buffer != nil {
		ctx = context.Background()
	}
	kind, r, err := c.conn.Reader(ctx)
	if err == nil {
		frame, c.hold, err = c.room.Read(c.ctx, listening{r, c}, -1, c.limit)
		c.waiting.Store(false)
	}
	switch {
	case err == nil:
	case websocket.CloseStatus(err) == websocket.StatusNormalClosure:
		err = io.EOF
	case c.ctx.Err() != nil:
		err = context.Cause(c.ctx)
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF): // a cut connection is no clean end
		err = io.ErrUnexpectedEOF
	}
	return frame, kind == websocket.MessageBinary, err
}

// TakeHold implements [membudget.Socket]. Only the goroutine that reads may call it.
func (c *Conn) TakeHold() *membudget.Hold {
	hold := c.hold
	c.hold = nil
	return hold
}

// listening is a reader that counts any data as a sign of life, since a pong may be stuck behind a large
// message.
type listening struct {
	io.Reader
	conn *Conn
}

func (l listening) Read(p []byte) (int, error) {
	l.conn.waiting.Store(false)
	n, err := l.Reader.Read(p)
	l.conn.stir()
	l.conn.waiting.Store(true)
	return n, err
}

func (c *Conn) stir() {
	c.heard.Store(true)
	c.stirred.Store(true)
}

// Stirred implements [wire.Stirrer].
func (c *Conn) Stirred() bool { return c.stirred.Swap(false) || c.waiting.Load() }

// Write sends a text message. A large one goes in fragments, so that pings pass between them.
func (c *Conn) Write(frame []byte) error {
	if len(frame) <= fragment {
		return c.buffer.send(func() error { return c.conn.Write(context.Background(), websocket.MessageText, frame) })
	}
	w, err := c.conn.Writer(context.Background(), websocket.MessageText)
	if err != nil {
		return err
	}
	for part := range slices.Chunk(frame, fragment) {
		err := c.buffer.send(func() error {
			_, err := w.Write(part)
			return err
		})
		if err != nil {
			return err
		}
		c.stir() // This is a sign of life, since a dead peer takes no more than the network holds.
	}
	return c.buffer.send(w.Close)
}

// TryWrite implements [wire.TryWriter].
func (c *Conn) TryWrite(frame []byte, more bool) bool {
	if c.buffer == nil || len(frame) > fragment {
		return false
	}
	return c.buffer.trySend(more, func() error { return c.conn.Write(context.Background(), websocket.MessageText, frame) })
}

// Close sends the close frame and waits briefly for the peer's.
func (c *Conn) Close(code int, reason string) error {
	impatient := time.AfterFunc(closeWait, func() { c.drop(net.ErrClosed) })
	defer impatient.Stop()
	err := c.conn.Close(websocket.StatusCode(code), strings.ToValidUTF8(reason[:min(len(reason), maxReason)], ""))
	if c.buffer != nil {
		c.buffer.wait()
	}
	dropped := c.ctx.Err() != nil
	c.drop(net.ErrClosed)
	c.stopPinger()
	c.pinging.Wait()
	if dropped || errors.Is(err, net.ErrClosed) {
		return nil
	}
	return err
}
