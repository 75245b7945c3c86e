package testkit

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/coder/websocket"

	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// From returns the options with which a page of this origin dials. The token may be empty.
func From(origin, token string) *websocket.DialOptions {
	options := &websocket.DialOptions{HTTPHeader: http.Header{}}
	if origin != "" {
		options.HTTPHeader.Set("Origin", origin)
	}
	if token != "" {
		options.Subprotocols = []string{"bearer." + token}
	}
	return options
}

// Socket is a page's socket that carries JSON objects: a request to pair, or a console's.
type Socket struct {
	conn   *websocket.Conn
	bridge *Bridge
	frames chan wire.Raw // closed at the end
	end    error
}

// Open dials a route as a page does.
func (b *Bridge) Open(path, origin, token string) *Socket {
	b.t.Helper()
	options := From(origin, token)
	options.HTTPClient = b.Client
	conn, _, err := websocket.Dial(b.t.Context(), URL+path, options) //nolint:bodyclose // the library closes it
	Check(b.t, err)
	conn.SetReadLimit(-1)
	s := &Socket{conn: conn, bridge: b, frames: make(chan wire.Raw, 1000)}
	go func() {
		defer close(s.frames)
		for {
			var frame []byte
			_, frame, s.end = conn.Read(context.Background())
			if s.end != nil {
				return
			}
			s.frames <- frame
		}
	}()
	return s
}

// Next returns the next object that has this key, and fails the test if none comes.
func (s *Socket) Next(key string) wire.Raw {
	s.bridge.t.Helper()
	for {
		select {
		case frame, ok := <-s.frames:
			if !ok {
				s.bridge.t.Fatalf("the socket ended before %q came: %v", key, s.end)
			}
			if frame.Get(key) != nil {
				return frame
			}
		case <-time.After(time.Hour):
			s.bridge.t.Fatalf("%q did not come", key)
		}
	}
}

// Get returns the next value of this key.
func (s *Socket) Get(key string) wire.Raw {
	s.bridge.t.Helper()
	return s.Next(key).Get(key)
}

// Write sends a frame.
func (s *Socket) Write(format string, args ...any) {
	s.bridge.t.Helper()
	Check(s.bridge.t, s.conn.Write(context.Background(), websocket.MessageText, fmt.Appendf(nil, format, args...)))
}

// Command has a console's socket do something, and returns the error's text if it fails.
func (s *Socket) Command(format string, args ...any) string {
	s.bridge.t.Helper()
	s.Write(`{"id":1,`+format+`}`, args...)
	return s.Get("answer").Get("error").Text()
}

// Cut drops the socket with no close frame.
func (s *Socket) Cut() { _ = s.conn.CloseNow() }

// Closed waits for the socket to end, and returns the bridge's close frame if there was one.
func (s *Socket) Closed() websocket.CloseError {
	for range s.frames { //nolint:revive // only the end matters
	}
	closed, _ := errors.AsType[websocket.CloseError](s.end)
	return closed
}

// LoginCode returns the code of a new login link.
func (b *Bridge) LoginCode() string {
	path := wire.Raw(b.Request(http.MethodPost, "/api/login-link", "").Body()).Get("path").Text()
	return strings.TrimPrefix(path, "/#login=")
}

// Pass logs in to the console.
func (b *Bridge) Pass() string {
	body := fmt.Sprintf(`{"code":%q}`, b.LoginCode())
	return wire.Raw(b.Request(http.MethodPost, "/api/login", body, "Authorization", "").Body()).Get("pass").Text()
}

// Console opens a console that is logged in.
func (b *Bridge) Console() *Socket { return b.Open("/api/console", URL, b.Pass()) }

// Pair has a page of this origin approved for a name, and returns its token.
func (b *Bridge) Pair(origin, name string) string {
	b.t.Helper()
	page := b.Open("/pair?name="+name, origin, "")
	code, console := page.Get("code").Text(), b.Console()
	defer console.Cut()
	requests := console.Get("requests").Items()
	Equal(b.t, console.Command(`"do":"approve","target":%s,"code":%q`, requests[len(requests)-1].Get("id"), code), "")
	return page.Get("token").Text()
}
