//go:build unix

package e2e

import (
	"bufio"
	"cmp"
	"crypto/rand"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"sync"

	"github.com/mcpbridge/mcpbridge/internal/protocol/mcphttp"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// quirk is one way in which a server bends the rules. The zero value bends none.
type quirk struct {
	// rewrite changes the frame that answers a request, or returns nothing for no answer at all.
	rewrite func(request *wire.Message, frame string) string
	// before may answer an HTTP request in the server's place, and reports whether it did.
	before func(v *quirkyCall) bool
	// write sends an answer over HTTP.
	write func(v *quirkyCall, frame string)
	// lost refuses a request whose session is unknown. If it is set, the first call ends its session.
	lost func(v *quirkyCall)

	text       string // What the tool's text is to be read as, if not "echo".
	stdio      bool   // The quirk is tried over stdio too.
	aboutPings bool   // The second call waits until the server has been pinged.
	costsACall bool   // It cannot be known that a refused call did not run, so only the next one works.
}

// answerFor returns the frame with which a server that has this quirk answers a request.
func (q quirk) answerFor(m *wire.Message) string {
	const handshake = `{"protocolVersion":"2025-11-25","capabilities":{"tools":{},"prompts":{}},"serverInfo":{"name":"q","version":"1"}}`
	result := map[string]string{
		wire.MethodInitialize: handshake,
		wire.MethodListTools:  `{"tools":[{"name":"echo","inputSchema":{"type":"object"}}]}`,
		wire.MethodCallTool:   `{"content":[{"type":"text","text":"echo"}]}`,
		wire.MethodPing:       `{}`,
		"prompts/list":        `{"prompts":[]}`,
	}[m.Method]
	frame := fmt.Sprintf(`{"jsonrpc":"2.0","id":%s,"result":%s}`, m.ID, result)
	if result == "" {
		frame = failure(m, wire.CodeMethodNotFound, "no such method")
	}
	if q.rewrite != nil {
		return q.rewrite(m, frame)
	}
	return frame
}

func failure(m *wire.Message, code int, message string) string {
	return fmt.Sprintf(`{"jsonrpc":"2.0","id":%s,"error":{"code":%d,"message":%q}}`, cmp.Or(string(m.ID), "null"), code, message)
}

func init() {
	roles["quirky"] = func() {
		q := quirks[os.Args[1]]
		for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
			m, err := wire.Parse(lines.Bytes())
			if err != nil || !m.IsRequest() {
				continue
			}
			if m.Method == wire.MethodPing {
				fmt.Fprintln(os.Stderr, "pinged")
			}
			fmt.Println(q.answerFor(m))
		}
	}
}

// quirkyServer is a Streamable HTTP server with one tool and one quirk.
type quirkyServer struct {
	quirk
	standalone chan string // Frames for the GET stream.
	pinged     chan struct{}

	mu       sync.Mutex
	sessions map[string]bool
	asked    map[string]int // How often each method has come.
	opened   int            // How many handshakes it has answered.
	runs     map[string]int // How often the tool has run, by its argument.
}

func newQuirkyServer(q quirk) *quirkyServer {
	return &quirkyServer{
		quirk: q, standalone: make(chan string, 100), pinged: make(chan struct{}, 1000),
		sessions: map[string]bool{}, asked: map[string]int{}, runs: map[string]int{},
	}
}

// quirkyCall is one HTTP request to a quirky server.
type quirkyCall struct {
	http.ResponseWriter
	server  *quirkyServer
	request *http.Request
	message *wire.Message
	number  int // Of this message among those of its method, from 1.
}

func (v *quirkyCall) reply(status int, contentType, body string) {
	v.Header().Set("Content-Type", contentType)
	v.WriteHeader(status)
	_, _ = io.WriteString(v, body)
	_ = http.NewResponseController(v.ResponseWriter).Flush()
}

// setSession gives the response a new session ID, which ends the request's.
func (v *quirkyCall) setSession() {
	id := rand.Text()
	v.server.mu.Lock()
	defer v.server.mu.Unlock()
	delete(v.server.sessions, v.request.Header.Get(mcphttp.SessionID))
	v.server.sessions[id] = true
	v.Header().Set(mcphttp.SessionID, id)
}

func (s *quirkyServer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	m, err := wire.Parse(body)
	if err != nil {
		m = wire.New(r.Method, nil)
	}
	s.mu.Lock()
	s.asked[m.Method]++
	v := &quirkyCall{ResponseWriter: w, server: s, request: r, message: m, number: s.asked[m.Method]}
	known := s.sessions[r.Header.Get(mcphttp.SessionID)]
	s.mu.Unlock()
	if m.Method == wire.MethodPing && len(s.pinged) < cap(s.pinged)/2 {
		s.pinged <- struct{}{}
	}
	switch {
	case s.before != nil && s.before(v):
	case m.Method == wire.MethodInitialize:
		v.setSession()
		s.answer(v)
	case !known && s.lost != nil:
		s.lost(v)
	case !known:
		v.reply(http.StatusNotFound, "text/plain", "")
	case r.Method == http.MethodGet:
		s.stream(v)
	case m.IsRequest():
		s.answer(v)
	default:
		w.WriteHeader(http.StatusAccepted)
	}
}

func (s *quirkyServer) stream(v *quirkyCall) {
	v.reply(http.StatusOK, mcphttp.EventStream, ": open\n\n")
	for {
		select {
		case frame := <-s.standalone:
			_, _ = io.WriteString(v, "data: "+frame+"\n\n")
			_ = http.NewResponseController(v.ResponseWriter).Flush()
		case <-v.request.Context().Done():
			return
		}
	}
}

func (s *quirkyServer) answer(v *quirkyCall) {
	s.mu.Lock()
	switch v.message.Method {
	case wire.MethodInitialize:
		s.opened++
	case wire.MethodCallTool:
		s.runs[string(v.message.Body.Get("arguments"))]++
		if s.lost != nil && len(s.runs) == 1 {
			clear(s.sessions)
		}
	}
	s.mu.Unlock()
	switch frame := s.answerFor(v.message); {
	case frame == "":
		<-v.request.Context().Done()
	case s.write != nil:
		s.write(v, frame)
	default:
		v.reply(http.StatusOK, mcphttp.JSON, frame)
	}
}

func (s *quirkyServer) handshakes() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.opened
}

// mostRuns is how often the call that has run most often has run.
func (s *quirkyServer) mostRuns() (most int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, runs := range s.runs {
		most = max(most, runs)
	}
	return most
}

func replacing(old, with string) func(*wire.Message, string) string {
	return func(_ *wire.Message, frame string) string { return strings.Replace(frame, old, with, 1) }
}

// writing sends each answer with this status and type, in the place of the %s in a body.
func writing(status int, contentType, body string) func(*quirkyCall, string) {
	return func(v *quirkyCall, frame string) { v.reply(status, contentType, fmt.Sprintf(body, frame)) }
}

func withPage(status int, page string) func(*quirkyCall) {
	return func(v *quirkyCall) { v.reply(status, "text/plain", page) }
}

func withError(status int, message string) func(*quirkyCall) {
	return func(v *quirkyCall) { v.reply(status, mcphttp.JSON, failure(v.message, -32000, message)) }
}

// refusing refuses the first few requests of a method, or all of them if times is zero.
func refusing(method string, times int, refuse func(*quirkyCall)) func(*quirkyCall) bool {
	return func(v *quirkyCall) bool {
		refused := v.message.Method == method && (times == 0 || v.number <= times)
		if refused {
			refuse(v)
		}
		return refused
	}
}
