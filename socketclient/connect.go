package socketclient

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"net/url"
	"os"
	"slices"
	"sync"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpbridge/mcpbridge/internal/base/tokenfile"
	"github.com/mcpbridge/mcpbridge/internal/hosting/dial"
	"github.com/mcpbridge/mcpbridge/internal/protocol/ident"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// ErrRefused is wrapped by the error of a host that the bridge has refused for good: for a bad
// token or a reserved name, say, or because a newer connection of its instance took over.
var ErrRefused = dial.ErrRefused

// Options describe a host. Only Name is required.
type Options struct {
	// Name is 1 to 32 characters of a-z, 0-9 and -. Agents see a tool as <Name>_<tool>.
	Name string
	// Bridge is the base URL. It defaults to MCPBRIDGE_BRIDGE and then to http://127.0.0.1:7777.
	Bridge string
	// Token defaults to MCPBRIDGE_TOKEN and then, for a bridge on loopback, to the token file
	// that bridge-server makes.
	Token string
	// GetToken, in the place of Token, is called before each dial, for tokens that expire. When the
	// bridge ends an attached host's socket because of its token, the host dials again; it stops if
	// the new token is refused too. After an error it tries again with backoff, unless that wraps
	// [ErrRefused]. The context ends after 30 seconds.
	GetToken func(context.Context) (string, error)
	// Location, if set, hides the host from agents that have another.
	Location string
	// Sessions, unless nil, are the only ones whose calls the host gets. See [Host.Claim].
	Sessions []string
	// Instance tells hosts of one name apart, and must differ between them. The default is
	// random; set it to be the same host after a restart.
	Instance string
	// Title is shown to people and models that choose between instances.
	Title string
	// Protocol is the MCP revision to be opened with. By default it is 2025-11-25, in which a
	// handler can call CreateMessage and Elicit.
	Protocol string
	// MaxMessage is the largest message that is read, in bytes. The default is 32 MiB.
	MaxMessage int
	// HTTPClient makes the WebSocket handshake. The default is http.DefaultClient. No redirect is followed.
	HTTPClient *http.Client
	// OnState is called with each new state and, after a failure, its cause. Calls come in order;
	// it must not block or wait for the host.
	OnState func(State, error)
	// Logger gets warnings, such as why a tool is withheld. The default is slog.Default().
	Logger *slog.Logger
}

// State is how far a host is attached.
type State string

// The states of a host.
const (
	Connecting   State = "connecting"   // the first try is under way
	Attached     State = "attached"     // agents can call it
	Reconnecting State = "reconnecting" // a try has failed or the socket has dropped
	Stopped      State = "stopped"      // it was closed or refused
)

// Host is a server that keeps itself attached to a bridge. It is safe for concurrent use.
type Host struct {
	server  *mcp.Server
	options Options
	stop    context.CancelFunc
	done    chan struct{}
	serving sync.WaitGroup
	claims  claims

	mu      sync.Mutex
	state   State
	cause   error
	changed chan struct{} // closed and replaced with each state
}

// Connect attaches server in the background, and dials again whenever the socket drops, with
// backoff and jitter. That goes on until ctx ends, the host is closed, or the bridge refuses it for
// good. Connect itself fails only for bad options. The server is run as by [Serve].
func Connect(ctx context.Context, server *mcp.Server, options Options) (*Host, error) {
	options.Instance = cmp.Or(options.Instance, rand.Text()[:12])
	options.Logger = cmp.Or(options.Logger, slog.Default())
	who := ident.Labels{
		Name:     options.Name,
		Location: options.Location,
		Instance: options.Instance,
		Title:    options.Title,
		Protocol: options.Protocol,
	}
	bridge, err := dial.ParseBridge(cmp.Or(options.Bridge, os.Getenv("MCPBRIDGE_BRIDGE")))
	if options.Token != "" && options.GetToken != nil {
		err = errors.New("give either Token or GetToken")
	} else if err == nil && options.Token != "" {
		err = tokenfile.Check(options.Token)
	}
	if err := cmp.Or(err, who.Check(), ident.CheckClaims(options.Sessions)); err != nil {
		return nil, err
	}
	h := &Host{server: server, options: options, done: make(chan struct{}), state: Connecting, changed: make(chan struct{})}
	h.claims.init(slices.Clone(options.Sessions))
	ctx, h.stop = context.WithCancel(ctx)
	go h.run(ctx, &dial.Dialer{ // Close waits for it
		Bridge: bridge, Token: options.Token, GetToken: options.GetToken, Client: options.HTTPClient, Limit: limit(options.MaxMessage),
		Query:    func() url.Values { return who.Query(h.claims.current()) },
		Attached: func() bool { state, _ := h.State(); return state == Attached },
		Lost:     func(cause error) { h.set(Reconnecting, cause) },
	})
	return h, nil
}

func (h *Host) run(ctx context.Context, dialer *dial.Dialer) {
	defer close(h.done)
	defer h.stop()
	h.set(Connecting, nil)
	err := dialer.Run(ctx, func(socket wire.Socket) error { return h.serve(ctx, socket) })
	if !errors.Is(err, ErrRefused) {
		err = nil
	}
	h.set(Stopped, err)
	h.serving.Wait()
}

// serve runs the server on one socket. It returns as soon as the socket ends, so that a handler which is
// slow to stop does not delay the next connection.
func (h *Host) serve(ctx context.Context, socket wire.Socket) error {
	log, ended := h.options.Logger, make(chan error, 1)
	t := newTransport(socket, TransportOptions{
		MaxMessage: h.options.MaxMessage,
		OnError:    func(err error) { log.Warn("a frame from the bridge was skipped", "error", err) },
		OnClose:    func(cause error) { ended <- cause },
	}, &adopt(h.server).events, func(m *wire.Message) bool {
		return h.claims.confirmed(m) || dial.Notice(m, log, func() { h.set(Attached, nil) })
	})
	h.claims.use(ctx, t)
	h.serving.Go(func() { t.serve(ctx, h.server) })
	return cmp.Or(<-ended, io.EOF)
}

func (h *Host) set(state State, cause error) {
	if h.options.OnState != nil {
		defer h.options.OnState(state, cause)
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.state, h.cause = state, cause
	close(h.changed)
	h.changed = make(chan struct{})
}

// State returns the host's state and, if a failure led to it, the cause.
func (h *Host) State() (State, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.state, h.cause
}

// WaitAttached returns nil once agents can call the host. If the host stops or ctx ends first,
// the error says why it is not attached.
func (h *Host) WaitAttached(ctx context.Context) error {
	for {
		h.mu.Lock()
		state, cause, changed := h.state, h.cause, h.changed
		h.mu.Unlock()
		switch state {
		case Attached:
			return nil
		case Stopped:
			return cmp.Or(cause, mcp.ErrConnectionClosed)
		case Connecting, Reconnecting:
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return errors.Join(context.Cause(ctx), cause)
		}
	}
}

// Wait returns when the host has stopped and its handlers have returned: with an error that wraps
// [ErrRefused], or with nil if it was closed or its context ended.
func (h *Host) Wait() error {
	<-h.done
	_, cause := h.State()
	return cause
}

// Close sends the events that wait, for at most a second. Then it detaches the host, cancels its
// handlers, and does as [Host.Wait].
func (h *Host) Close() error {
	h.stop()
	return h.Wait()
}
