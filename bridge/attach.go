package bridge

import (
	"cmp"
	"context"
	"io"
	"net/http"
	"strings"

	"github.com/coder/websocket"
	"github.com/labstack/echo/v4"

	"github.com/mcpbridge/mcpbridge/internal/activity"
	"github.com/mcpbridge/mcpbridge/internal/label"
	"github.com/mcpbridge/mcpbridge/internal/pair"
	"github.com/mcpbridge/mcpbridge/internal/wire"
	"github.com/mcpbridge/mcpbridge/internal/ws"
)

// attach upgrades even a host that it refuses, since a browser can read a close code and not a status.
func (b *Bridge) attach(c echo.Context) error {
	r := c.Request()
	credential := cmp.Or(bearer(r), offeredToken(r))
	if r.Header.Get("Upgrade") == "" && !b.guard.admits(credential) {
		return b.guard.unauthorized(c)
	}
	socket := b.accept(c, b.node.Host.MaxMessage)
	if socket == nil {
		return nil
	}
	query, badQuery := parseQuery(r, "session")
	who, sessions := label.FromQuery(query)
	refuse := func(code int, reason, message, cure string) error { //nolint:unparam // so that a refusal is one statement
		b.guard.log.Warn("a host was refused", "host", wire.Quote(who.Name), "reason", message)
		b.guard.activity.Refuse(activity.Refusal{Reason: reason, Who: describeHost(who.Name, originHeader(r)), Message: message, Cure: cure})
		_ = socket.Close(code, message)
		return nil
	}
	pairing, granted := b.guard.pairs.Find(credential)
	switch {
	case granted == nil && (!b.guard.admits(credential) || !b.guard.allowsOrigin(r)):
		return refuse(wire.CloseUnauthorized, "unauthorized", badToken, tokenCure)
	case badQuery != nil:
		return refuse(wire.CloseForbidden, "bad_query", badQuery.Error(), "Correct the URL that the host dials.")
	case granted == nil:
	case pairing.Origin != originHeader(r) || pairing.Name != who.Name:
		return refuse(wire.CloseForbidden, "wrong_pairing", "this token was paired for another origin or name", "Pair once for each origin and name.")
	default:
		defer context.AfterFunc(granted, func() { _ = socket.Close(wire.CloseUnauthorized, pair.ErrRevoked.Error()) })()
		socket = revocable{socket, granted}
	}
	t, err := b.node.Enter(b.tenantOf(r))
	if err != nil {
		return refuse(wire.CloseTryLater, "busy", err.Error(), "It will dial again.")
	}
	defer t.Leave()
	_ = t.Table.Serve(context.WithoutCancel(r.Context()), socket, who, sessions, nil) // the table logs why it ended
	return nil
}

// revocable reads as cleanly closed once its pairing is revoked, so its host is not waited for.
type revocable struct {
	wire.Socket
	granted context.Context
}

func (r revocable) Read() ([]byte, bool, error) {
	frame, binary, err := r.Socket.Read()
	if r.granted.Err() != nil {
		_ = r.Close(wire.CloseUnauthorized, pair.ErrRevoked.Error()) // before the table closes it with another code
		return nil, false, io.EOF
	}
	return frame, binary, err
}

// accept upgrades a request, or answers it and returns nil. Limit is the size of the largest message.
func (b *Bridge) accept(c echo.Context, limit int) wire.Socket {
	conn, err := websocket.Accept(c.Response().Writer, c.Request(), &websocket.AcceptOptions{
		Subprotocols:       []string{ws.Subprotocol},
		InsecureSkipVerify: true, // the guard has checked the origin
	})
	if err != nil {
		return nil
	}
	return ws.Wrap(conn, limit, b.node.Host.Keepalive)
}

// offeredToken returns the token of a browser, which can set no header but the subprotocols.
func offeredToken(r *http.Request) string {
	for offer := range strings.SplitSeq(strings.Join(r.Header.Values("Sec-WebSocket-Protocol"), ","), ",") {
		if credential, ok := strings.CutPrefix(strings.TrimSpace(offer), "bearer."); ok {
			return credential
		}
	}
	return ""
}
