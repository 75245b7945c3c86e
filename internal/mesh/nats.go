package mesh

import (
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
)

// version is that of all that nodes say to each other. It changes only if they could not understand each other.
const version = "1"

type natsBus struct {
	conn    *nats.Conn
	prefix  string
	largest atomic.Int64 // the connection's own figure is behind a lock that a write may hold
	closed  chan struct{}
}

// DialNATS returns a bus that keeps dialling, and meanwhile fails to publish. The cluster's name keeps
// it apart from others on the same servers. No error or log line has the URLs' credentials.
func DialNATS(urls, cluster string, log *slog.Logger) (Bus, error) {
	for text := range strings.SplitSeq(urls, ",") {
		u, err := url.Parse(strings.TrimSpace(text))
		if err != nil || u.Host == "" || u.Path != "" && u.Scheme != "ws" && u.Scheme != "wss" && u.Path != "/" ||
			!strings.Contains(" nats tls ws wss ", " "+u.Scheme+" ") || u.Fragment != "" || u.RawQuery != "" {
			return nil, errors.New("NATS must be given as URLs such as nats://user:password@host:4222 or tls://host:4222, with special characters of the password escaped")
		}
	}
	b := &natsBus{prefix: "mcpbridge." + version + "." + cluster + ".", closed: make(chan struct{})}
	b.largest.Store(maxPiece)
	var warned atomic.Bool
	connected := func(conn *nats.Conn) {
		b.largest.Store(max(conn.MaxPayload(), 1<<10))
		warned.Store(false)
		log.Info("connected to NATS", "address", conn.ConnectedAddr())
	}
	lost := func(_ *nats.Conn, err error) {
		if err != nil && !warned.Swap(true) {
			log.Warn("NATS cannot be reached, so only this node's hosts can be called", "cause", err)
		}
	}
	var err error
	b.conn, err = nats.Connect(urls, nats.Name("mcpbridge"), nats.NoEcho(),
		// By default the library gives up, on a wrong password at once.
		nats.RetryOnFailedConnect(true), nats.MaxReconnects(-1), nats.IgnoreAuthErrorAbort(), nats.ReconnectWait(Beat),
		// It would also keep what is published meanwhile, and so deliver calls that have been given up.
		nats.ReconnectBufSize(-1),
		// Its timeouts are minutes.
		nats.PingInterval(Silence/2), nats.FlusherTimeout(Silence/2), nats.ReconnectOnFlusherError(),
		nats.ConnectHandler(connected), nats.ReconnectHandler(connected), nats.DisconnectErrHandler(lost), nats.ReconnectErrHandler(lost),
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) { log.Warn("NATS reports an error", "error", err) }),
		nats.ClosedHandler(func(*nats.Conn) { close(b.closed) }))
	if err != nil {
		return nil, fmt.Errorf("NATS: %w", err)
	}
	if b.conn.IsConnected() {
		b.largest.Store(max(b.conn.MaxPayload(), 1<<10))
	}
	return b, nil
}

func (b *natsBus) Listen(id string, direct, everyone func([]byte)) error {
	_, err := b.conn.Subscribe(b.prefix+"to."+id, func(m *nats.Msg) { direct(m.Data) })
	if err == nil {
		_, err = b.conn.Subscribe(b.prefix+"all", func(m *nats.Msg) { everyone(m.Data) })
	}
	return err
}

func (b *natsBus) Publish(id string, message []byte) error {
	subject := b.prefix + "all"
	if id != "" {
		subject = b.prefix + "to." + id
	}
	err := b.conn.Publish(subject, message)
	if errors.Is(err, nats.ErrReconnectBufExceeded) {
		return errors.New("NATS cannot be reached")
	}
	return err
}

func (b *natsBus) MaxMessage() int { return int(b.largest.Load()) }

func (b *natsBus) Close() {
	_ = b.conn.FlushTimeout(time.Second) // else the others notice the silence
	b.conn.Close()
	<-b.closed
}
