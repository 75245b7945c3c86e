package bridge

import (
	"context"
	"encoding/json"
	"net/http"
	"time"

	"github.com/labstack/echo/v4"

	"github.com/mcpbridge/mcpbridge/internal/console"
	"github.com/mcpbridge/mcpbridge/internal/label"
	"github.com/mcpbridge/mcpbridge/internal/relay"
	"github.com/mcpbridge/mcpbridge/internal/wire"
)

// LoginLink returns a link that lets one browser into the console, once. It is a secret, so keep
// it out of logs. Base is the URL at which that browser reaches the bridge, with no final slash.
func (b *Bridge) LoginLink(base string) string {
	if b.guard.token == nil {
		return base + "/"
	}
	return base + "/#login=" + b.logins.Code() // a fragment is sent to no server or proxy
}

// newLogin gives the holder of the token a link, less its base.
func (b *Bridge) newLogin(c echo.Context) error {
	c.Response().Header().Set("Cache-Control", "no-store")
	return c.JSON(http.StatusOK, map[string]string{"path": b.LoginLink("")})
}

func (b *Bridge) login(c echo.Context) error {
	var body struct{ Code string }
	_ = json.NewDecoder(http.MaxBytesReader(c.Response(), c.Request().Body, 1<<10)).Decode(&body) // then there is no code
	pass, ok := b.logins.Redeem(body.Code)
	if !ok {
		return refuse(c, http.StatusUnauthorized, "bad_login", "this login link was used already, or is too old; get another with: bridge-server login")
	}
	c.Response().Header().Set("Cache-Control", "no-store")
	return c.JSON(http.StatusOK, map[string]string{"pass": pass})
}

// consoleSocket upgrades a console's request, and serves it until its pass ends or the bridge closes.
func (b *Bridge) consoleSocket(c echo.Context, limit int, serve func(context.Context, wire.Socket)) error {
	socket := b.accept(c, limit)
	if socket == nil {
		return nil
	}
	ctx := b.node.Context()
	if b.guard.token != nil {
		until, ok := b.logins.Check(offeredToken(c.Request()))
		if !ok {
			_ = socket.Close(wire.CloseUnauthorized, "log in first")
			return nil
		}
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, time.Until(until))
		defer cancel()
	}
	serve(ctx, socket)
	return nil
}

func (b *Bridge) consoleFeed(c echo.Context) error {
	source := console.Source{Table: b.node.Default.Table, Activity: b.guard.activity, Pairs: b.guard.pairs, Auth: b.guard.token != nil}
	return b.consoleSocket(c, console.MaxCommand, source.Serve)
}

// consoleAgent serves the console as an agent of one instance of one host. It names that instance
// without pinning it, since a pin would redirect the session's real agent too.
func (b *Bridge) consoleAgent(c echo.Context) error {
	who, _ := label.FromQuery(c.QueryParams())
	view := &relay.View{Host: who.Name, Location: who.Location, Instance: who.Instance, Session: c.QueryParam("session"), Principal: "console"}
	return b.consoleSocket(c, b.node.Host.MaxMessage, func(ctx context.Context, socket wire.Socket) {
		if err := view.Check(); err != nil {
			_ = socket.Close(wire.CloseForbidden, err.Error())
			return
		}
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		if b.node.Default.Relay.ServeSocket(watched{socket, cancel}, view) == nil {
			<-ctx.Done()
		}
		_ = socket.Close(wire.CloseGoingAway, "")
	})
}

// watched is a socket that tells when it has been closed.
type watched struct {
	wire.Socket
	closed func()
}

func (w watched) Close(code int, reason string) error {
	defer w.closed()
	return w.Socket.Close(code, reason)
}
