package testkit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing/synctest"
	"time"

	"github.com/coder/websocket"

	"github.com/mcpbridge/mcpbridge/internal/protocol/catalog"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// Offers is what a host announces unless its script says otherwise.
const Offers = `{"tools":{"listChanged":true},"prompts":{"listChanged":true},` +
	`"resources":{"listChanged":true,"subscribe":true},"logging":{},"completions":{}}`

// Script is what a [Host] answers by itself.
type Script struct {
	Revision     string              // default 2025-11-25
	Capabilities string              // default Offers
	Lists        map[string][]string // entries by the field of the result; a bare word is a tool's name
	PageSize     int                 // default all
	Instructions string              // default "be brief"; not sent in the stateless revision
	HearsRoots   bool                // it leaves notices of changed roots to the test
}

// ScriptedHost is a WebSocket host that uses no library of ours. It answers the handshake, pings, lists
// and the bridge's own subscriptions, and leaves every other message to the test.
type ScriptedHost struct {
	inbox
	Conn *websocket.Conn
	// Frozen makes it hold back messages while its socket goes on answering pings.
	Frozen atomic.Bool

	attached chan struct{}
	ended    chan struct{}
	end      error

	mu     sync.Mutex
	script Script
	held   []*wire.Message
}

// Host attaches a host with this query and these tools, and returns when agents can call it.
func (b *Bridge) Host(query string, tools ...string) *ScriptedHost {
	b.t.Helper()
	return b.Scripted(query, Script{Lists: map[string][]string{"tools": tools}})
}

// Scripted is Host with a whole script.
func (b *Bridge) Scripted(query string, script Script) *ScriptedHost {
	b.t.Helper()
	h := b.Dial(query, script, &websocket.DialOptions{HTTPHeader: http.Header{"Authorization": {"Bearer " + Token}}})
	select {
	case <-h.attached:
	case <-h.ended:
		b.t.Fatalf("the host was not attached: %v", h.end)
	}
	return h
}

// Dial opens a host's socket, and does not wait for the handshake.
func (b *Bridge) Dial(query string, script Script, options *websocket.DialOptions) *ScriptedHost {
	b.t.Helper()
	options.HTTPClient, options.Subprotocols = b.Client, append(options.Subprotocols, "mcp")
	conn, _, err := websocket.Dial(b.t.Context(), URL+"/attach?"+query, options) //nolint:bodyclose // the library closes it
	Check(b.t, err)
	conn.SetReadLimit(-1)
	script.Revision, script.Capabilities = cmp.Or(script.Revision, wire.Stateful), cmp.Or(script.Capabilities, Offers)
	h := &ScriptedHost{inbox: newInbox(b.t), Conn: conn, script: script, attached: make(chan struct{}), ended: make(chan struct{})}
	go h.run()
	b.t.Cleanup(h.Cut)
	return h
}

func (h *ScriptedHost) run() {
	defer close(h.ended)
	defer close(h.messages)
	for {
		_, frame, err := h.Conn.Read(context.Background())
		h.end = err
		if err != nil {
			return
		}
		switch m, err := wire.Parse(frame); {
		case err != nil:
			h.t.Errorf("the bridge sent %.200q: %v", frame, err)
		case h.Frozen.Load():
			h.mu.Lock()
			h.held = append(h.held, m)
			h.mu.Unlock()
		default:
			h.handle(m)
		}
	}
}

func (h *ScriptedHost) handle(m *wire.Message) {
	h.mu.Lock()
	s := h.script
	h.mu.Unlock()
	const info = `{"name":"scripted","version":"1"}`
	kind, lists := catalog.ListedBy(m.Method)
	switch own := m.Meta.Get(wire.MetaCall) == nil; {
	case m.Method == wire.MethodInitialize && s.Revision != wire.Stateless:
		h.Reply(m, `{"protocolVersion":%q,"capabilities":%s,"serverInfo":%s,"instructions":%s}`,
			s.Revision, s.Capabilities, info, wire.String(cmp.Or(s.Instructions, "be brief")))
	case m.Method == wire.MethodInitialize, m.Method == wire.MethodPing && s.Revision == wire.Stateless:
		h.Send(`"id":%s,"error":{"code":-32601,"message":"no such method"}`, m.ID)
	case m.Method == wire.MethodDiscover:
		const result = `{"resultType":"complete","supportedVersions":[%q],"capabilities":%s,"_meta":{%q:%s}}`
		h.Reply(m, result, s.Revision, s.Capabilities, wire.MetaServerInfo, info)
	case m.Method == wire.MethodPing, m.Method == wire.MethodSetLevel:
		h.Reply(m, `{}`)
	case m.Method == wire.MethodListen && own:
		const acknowledgement = `"method":%q,"params":{"notifications":%s,"_meta":{%q:%s}}`
		h.Send(acknowledgement, wire.MethodAcknowledged, m.Body.Get("notifications"), wire.MetaSubscription, m.ID)
	case lists:
		h.Reply(m, "%s", s.page(kind, m.Body.Get("cursor").Text()))
	case m.Method == wire.MethodAttached:
		close(h.attached)
	case m.Method != wire.MethodInitialized && (m.Method != wire.MethodRootsChanged || s.HearsRoots):
		h.messages <- m
	}
}

func (s Script) page(kind catalog.Kind, cursor string) string {
	start, _ := strconv.Atoi(cursor)
	entries, next := slices.Clone(s.Lists[kind.Field][start:]), ""
	if s.PageSize > 0 && len(entries) > s.PageSize {
		entries, next = entries[:s.PageSize], fmt.Sprintf(`,"nextCursor":"%d"`, start+s.PageSize)
	}
	for i, entry := range entries {
		if !strings.HasPrefix(entry, "{") {
			entries[i] = fmt.Sprintf(`{"name":%q,"inputSchema":{"type":"object"}}`, entry)
		}
	}
	return fmt.Sprintf(`{%q:[%s]%s}`, kind.Field, strings.Join(entries, ","), next)
}

// Change replaces one list, and announces it.
func (h *ScriptedHost) Change(kind catalog.Kind, entries ...string) {
	h.mu.Lock()
	lists := map[string][]string{}
	maps.Copy(lists, h.script.Lists)
	lists[kind.Field], h.script.Lists = entries, lists
	h.mu.Unlock()
	h.Send(`"method":%q`, catalog.ChangeMethod(kind.Capability))
}

// Thaw handles what was held back.
func (h *ScriptedHost) Thaw() {
	h.Frozen.Store(false)
	h.mu.Lock()
	held := h.held
	h.held = nil
	h.mu.Unlock()
	for _, m := range held {
		h.handle(m)
	}
}

// Write sends a text frame as it is. A closed socket shows when the test reads.
func (h *ScriptedHost) Write(frame string) {
	_ = h.Conn.Write(context.Background(), websocket.MessageText, []byte(frame))
}

// Send sends a message, given less its braces and "jsonrpc".
func (h *ScriptedHost) Send(format string, args ...any) { h.Write(envelope(format, args...)) }

// Reply answers a request.
func (h *ScriptedHost) Reply(request *wire.Message, result string, args ...any) {
	h.Send(`"id":%s,"result":%s`, request.ID, fmt.Sprintf(result, args...))
}

// Serve answers the next message, which must be a call, and returns it once the agent has the answer.
func (h *ScriptedHost) Serve(s *Stream) *wire.Message {
	h.t.Helper()
	m := h.Expect(wire.MethodCallTool)
	h.Reply(m, `{"content":[]}`)
	Check(h.t, s.Next().Err())
	return m
}

// Cut drops the socket with no close frame.
func (h *ScriptedHost) Cut() {
	_ = h.Conn.CloseNow()
	<-h.ended
}

// Leave closes the socket cleanly. On the fake clock it also waits until the bridge has unlisted the host,
// which that does only after it has answered the close frame.
func (h *ScriptedHost) Leave() {
	_ = h.Conn.Close(websocket.StatusNormalClosure, "")
	<-h.ended
	if onFakeClock := time.Now().Year() < 2020; onFakeClock { // That clock begins in 2000.
		synctest.Wait()
	}
}

// Closed waits for the socket to end, and returns the bridge's close frame if there was one.
func (h *ScriptedHost) Closed() websocket.CloseError {
	<-h.ended
	closed, _ := errors.AsType[websocket.CloseError](h.end)
	return closed
}
