package testkit

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/mcpbridge/mcpbridge/internal/protocol/mcphttp"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// Capable declares sampling, both kinds of elicitation, and roots.
const Capable = `{"sampling":{},"elicitation":{"form":{},"url":{}},"roots":{}}`

// Agent is a client of the bridge that sends what the test tells it to.
type Agent struct {
	Path    string
	Session string // the Mcp-Session-Id
	Token   string // default [Token]

	bridge *Bridge
	meta   wire.Object // of each request, if it is stateless
	lastID atomic.Int64
}

// Agent opens a stateful session on path with these capabilities.
func (b *Bridge) Agent(path, capabilities string) *Agent {
	b.t.Helper()
	a := b.Sessionless(path)
	const params = `{"protocolVersion":"2025-11-25","capabilities":%s,"clientInfo":{"name":"a","version":"1"}}`
	s := a.Start(wire.MethodInitialize, params, capabilities)
	Check(b.t, s.Next().Err())
	a.Session = s.Header().Get(mcphttp.SessionID)
	a.Send(`"method":"notifications/initialized"`)
	return a
}

// Sessionless returns an agent that just posts its requests.
func (b *Bridge) Sessionless(path string) *Agent { return &Agent{bridge: b, Path: path} }

// Stateless returns an agent of the stateless revision.
func (b *Bridge) Stateless(path, capabilities string) *Agent {
	a := b.Sessionless(path)
	a.meta = a.meta.WithText(wire.MetaVersion, wire.Stateless).With(wire.MetaCapabilities, wire.Raw(capabilities))
	return a
}

// Post sends a body as it is.
func (a *Agent) Post(body string, headers ...string) *Stream {
	own := []string{mcphttp.SessionID, a.Session, "Authorization", "Bearer " + cmp.Or(a.Token, Token)}
	return a.bridge.Request(http.MethodPost, a.Path, body, append(own, headers...)...)
}

// Send posts a notification or a response, given less its braces and "jsonrpc".
func (a *Agent) Send(format string, args ...any) {
	a.bridge.t.Helper()
	Equal(a.bridge.t, a.Post(envelope(format, args...)).Status(), http.StatusAccepted)
}

// Reply answers a request of the bridge's.
func (a *Agent) Reply(request *wire.Message, result string) {
	a.bridge.t.Helper()
	a.Send(`"id":%s,"result":%s`, request.ID, result)
}

// Start sends a request with the next id, counting from 1.
func (a *Agent) Start(method, params string, args ...any) *Stream {
	a.bridge.t.Helper()
	body := envelope(`"id":%d,"method":%q,"params":%s`, a.lastID.Add(1), method, fmt.Sprintf(params, args...))
	if a.meta == nil {
		return a.Post(body)
	}
	m, err := wire.Parse([]byte(body))
	Check(a.bridge.t, err)
	m.Meta = append(m.Meta, a.meta...)
	header, headers := http.Header{}, []string{mcphttp.Version, wire.Stateless}
	mcphttp.Set(header, mcphttp.Standard(m))
	for key := range header {
		headers = append(headers, key, header.Get(key))
	}
	return a.Post(string(m.Encode()), headers...)
}

// Do sends a request and returns the first message that comes back.
func (a *Agent) Do(method, params string, args ...any) *wire.Message {
	a.bridge.t.Helper()
	return a.Start(method, params, args...).Next()
}

// Call starts a call of a tool with no arguments.
func (a *Agent) Call(tool string) *Stream { return a.Start(wire.MethodCallTool, `{"name":%q}`, tool) }

// Tools returns the names that the agent is shown, less the bridge's own.
func (a *Agent) Tools() []string {
	a.bridge.t.Helper()
	m := a.Do(wire.MethodListTools, `{}`)
	Check(a.bridge.t, m.Err())
	return slices.DeleteFunc(Texts(m.Body.Get("tools"), "name"), func(name string) bool { return strings.HasPrefix(name, "bridge_") })
}

// Get opens the standalone stream, or with an event's ID resumes any.
func (a *Agent) Get(lastEventID string) *Stream {
	s := a.bridge.Request(http.MethodGet, a.Path, "", mcphttp.SessionID, a.Session, mcphttp.LastEventID, lastEventID)
	<-s.opened
	return s
}

func envelope(format string, args ...any) string {
	return `{"jsonrpc":"2.0",` + fmt.Sprintf(format, args...) + "}"
}

// Stream is an HTTP response, whether JSON or events.
type Stream struct {
	inbox
	// Cut drops the connection.
	Cut func()

	opened   chan struct{}
	response *http.Response

	mu     sync.Mutex
	text   strings.Builder
	lastID string
}

func (s *Stream) run(client *http.Client, r *http.Request) {
	defer close(s.messages)
	response, err := client.Do(r)
	s.response = response
	close(s.opened)
	if err != nil {
		return
	}
	defer response.Body.Close()
	for lines := bufio.NewReader(response.Body); err == nil; {
		var line string
		line, err = lines.ReadString('\n')
		s.mu.Lock()
		s.text.WriteString(line)
		if id, ok := strings.CutPrefix(line, "id: "); ok {
			s.lastID = strings.TrimSpace(id)
		}
		s.mu.Unlock()
		if m, bad := wire.Parse([]byte(strings.TrimPrefix(line, "data: "))); bad == nil && (err == nil || errors.Is(err, io.EOF)) {
			s.messages <- m
		}
	}
}

// Status waits for the response, and returns its status.
func (s *Stream) Status() int {
	s.t.Helper()
	<-s.opened
	if s.response == nil {
		s.t.Fatal("there was no response")
	}
	return s.response.StatusCode
}

// Header waits for the response, and returns its header.
func (s *Stream) Header() http.Header {
	s.Status()
	return s.response.Header
}

// Body waits for the end of the response, and returns all of it.
func (s *Stream) Body() string {
	for range s.messages { //nolint:revive // they are in the text too
	}
	return s.Text()
}

// Text returns what has come so far.
func (s *Stream) Text() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.text.String()
}

// LastID returns the ID of the last event so far.
func (s *Stream) LastID() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.lastID
}
