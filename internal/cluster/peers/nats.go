//go:build !mcpbridge_omit_nats

package peers

import (
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
)

// version is the version of the protocol between nodes. It changes only when old and new nodes could not
// understand each other.
const version = "1"

// natsBus is a [Bus] on NATS.
type natsBus struct {
	urls, prefix string
	log          *slog.Logger
	conn         atomic.Pointer[nats.Conn]
	// largest caches the largest payload, since the connection's own figure is behind a lock that a write may
	// hold.
	largest atomic.Int64
	// warned is true once the present outage has been logged.
	warned atomic.Bool
	// ended receives a value each time that a connection has closed.
	ended   chan struct{}
	closing chan struct{}
	keeping sync.WaitGroup
}

// DialNATS returns a bus on NATS. While the server is away the bus keeps dialling, and fails to publish.
// The cluster's name keeps it apart from other clusters on the same servers. No error or log line contains
// the URLs' credentials.
func DialNATS(urls, cluster string, log *slog.Logger) (Bus, error) {
	for text := range strings.SplitSeq(urls, ",") {
		u, err := url.Parse(strings.TrimSpace(text))
		if err != nil || u.Host == "" || u.Path != "" && u.Scheme != "ws" && u.Scheme != "wss" && u.Path != "/" ||
			!slices.Contains([]string{"nats", "tls", "ws", "wss"}, u.Scheme) || u.Fragment != "" || u.RawQuery != "" {
			return nil, errors.New("NATS must be given as URLs such as nats://user:password@host:4222 or tls://host:4222, " +
				"with special characters of the password escaped")
		}
	}
	b := &natsBus{
		urls:    urls,
		prefix:  "mcpbridge." + version + "." + cluster + ".",
		log:     log,
		ended:   make(chan struct{}, 1),
		closing: make(chan struct{}),
	}
	b.largest.Store(maxPiece)
	if err := b.connect(); err != nil {
		return nil, fmt.Errorf("NATS: %w", err)
	}
	return b, nil
}

func (b *natsBus) connect() error {
	connected := func(conn *nats.Conn) {
		b.largest.Store(max(conn.MaxPayload(), 1<<10))
		b.warned.Store(false)
		b.log.Info("connected to NATS", "address", conn.ConnectedAddr())
	}
	conn, err := nats.Connect(b.urls, nats.Name("mcpbridge"), nats.NoEcho(),
		// By default the library gives up, on a wrong password at once.
		nats.RetryOnFailedConnect(true), nats.MaxReconnects(-1), nats.IgnoreAuthErrorAbort(), nats.ReconnectWait(Beat),
		// It would also keep what is published meanwhile, and so deliver calls that have been given up.
		nats.ReconnectBufSize(-1),
		// Its default timeouts are minutes long.
		nats.PingInterval(Silence/2), nats.FlusherTimeout(Silence/2), nats.ReconnectOnFlusherError(),
		nats.ConnectHandler(connected), nats.ReconnectHandler(connected), nats.DisconnectErrHandler(b.lost), nats.ReconnectErrHandler(b.lost),
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) { b.log.Warn("NATS reports an error", "error", err) }),
		nats.ClosedHandler(func(*nats.Conn) { b.ended <- struct{}{} }))
	if err != nil {
		return err
	}
	b.conn.Store(conn)
	if conn.IsConnected() {
		b.largest.Store(max(conn.MaxPayload(), 1<<10))
	}
	return nil
}

func (b *natsBus) lost(_ *nats.Conn, err error) {
	if err != nil && !b.warned.Swap(true) {
		b.log.Warn("NATS cannot be reached, so only this node's hosts can be called", "cause", err)
	}
}

func (b *natsBus) Listen(id string, direct, everyone func([]byte)) error {
	subscribe := func() error {
		conn := b.conn.Load()
		_, err := conn.Subscribe(b.prefix+"to."+id, func(m *nats.Msg) { direct(m.Data) })
		if err == nil {
			_, err = conn.Subscribe(b.prefix+"all", func(m *nats.Msg) { everyone(m.Data) })
		}
		return err
	}
	if err := subscribe(); err != nil {
		return err
	}
	b.keeping.Go(func() { b.keep(subscribe) })
	return nil
}

// keep replaces a connection that the library has closed for good, as it does on any error of the
// server's that it does not know.
func (b *natsBus) keep(subscribe func() error) {
	for {
		select {
		case <-time.After(Beat):
		case <-b.closing:
			return
		}
		if conn := b.conn.Load(); conn.IsClosed() {
			b.lost(conn, conn.LastError())
			<-b.ended
			if b.connect() != nil {
				b.ended <- struct{}{}
			} else if subscribe() != nil {
				b.conn.Load().Close()
			}
		}
	}
}

// unsent is the error of a message that the library has refused.
type unsent string

func (u unsent) Error() string { return string(u) }
func (u unsent) Unwrap() error { return ErrUnreachable }

func (b *natsBus) Publish(id string, message []byte) error {
	subject := b.prefix + "all"
	if id != "" {
		subject = b.prefix + "to." + id
	}
	switch err := b.conn.Load().Publish(subject, message); {
	case errors.Is(err, nats.ErrReconnectBufExceeded), errors.Is(err, nats.ErrConnectionClosed):
		return unsent("NATS cannot be reached")
	case errors.Is(err, nats.ErrMaxPayload):
		return unsent(err.Error())
	default:
		return err
	}
}

func (b *natsBus) MaxMessage() int { return int(b.largest.Load()) }

func (b *natsBus) Close() {
	close(b.closing)
	b.keeping.Wait()
	conn := b.conn.Load()
	_ = conn.FlushTimeout(time.Second) // else the others notice the silence
	conn.Close()
	<-b.ended
}
