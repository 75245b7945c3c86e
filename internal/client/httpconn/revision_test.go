package httpconn

import (
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/url"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/mcpbridge/mcpbridge/internal/protocol/rpc"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

// exchangeWith sends one request to a scripted server, and returns the answer and what the server was asked.
func exchangeWith(
	t *testing.T,
	m *wire.Message,
	serve func(http.ResponseWriter, *http.Request, *wire.Message),
) (answer *wire.Message, asked []string) {
	synctest.Test(t, func(t *testing.T) {
		var mu sync.Mutex
		listener, dial := testkit.Listen()
		server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			mu.Lock()
			defer mu.Unlock()
			body, _ := io.ReadAll(r.Body)
			if m, err := wire.Parse(body); err == nil {
				asked = append(asked, m.Method)
				serve(w, r, m)
			} else {
				asked = append(asked, r.Method)
				w.WriteHeader(http.StatusMethodNotAllowed)
			}
		})}
		go func() { _ = server.Serve(listener) }()
		defer server.Close()
		c := New(Options{
			URL: &url.URL{Scheme: "http", Host: "server.example"}, Limit: 1 << 20, Log: slog.New(slog.DiscardHandler),
			Transport: &http.Transport{DialContext: dial}, TrySSE: true,
		})
		defer c.Close(0, "")
		go func() { _ = c.Write(m.WithID(wire.Int(1)).Encode()) }()
		var err error
		answer, _, err = wire.Receive(c, 1<<20)
		testkit.Check(t, err)
	})
	return answer, asked
}

func refuse(w http.ResponseWriter, status, code int) {
	w.WriteHeader(status)
	fmt.Fprintf(w, `{"jsonrpc":"2.0","id":1,"error":{"code":%d,"message":"no"}}`, code)
}

var statelessCall = (&rpc.Server{Revision: wire.Stateless}).Request(
	wire.MethodCallTool,
	wire.Raw(`{"name":"t","arguments":{"region":"eu"}}`).Object(),
)

func TestCallRefusedForItsHeadersIsSentOnceMoreIfTheSchemaHasChanged(t *testing.T) {
	for annotation, want := range map[string][]string{
		`,"x-mcp-header":"Region"`: {"tools/call", "tools/list", "tools/list", "tools/call"},
		"":                         {"tools/call", "tools/list", "tools/list"},
	} {
		answer, asked := exchangeWith(t, statelessCall, func(w http.ResponseWriter, r *http.Request, m *wire.Message) {
			result := `{}`
			switch {
			case m.Method == wire.MethodListTools && m.Body.Get("cursor") == nil:
				result = `{"tools":[],"nextCursor":"2"}`
			case m.Method == wire.MethodListTools:
				result = `{"tools":[{"name":"t","inputSchema":{"type":"object","properties":{"region":{"type":"string"` + annotation + `}}}}]}`
			case r.Header.Get("Mcp-Param-Region") != "eu":
				refuse(w, http.StatusBadRequest, wire.CodeHeaderMismatch)
				return
			}
			fmt.Fprintf(w, `{"jsonrpc":"2.0","id":%s,"result":%s}`, m.ID, result)
		})
		testkit.Equal(t, asked, want)
		testkit.Equal(t, answer.Error == nil, annotation != "")
	}
}

func TestToolWithAnInvalidHeaderIsLeftOut(t *testing.T) {
	list := (&rpc.Server{Revision: wire.Stateless}).Request(wire.MethodListTools, nil)
	answer, _ := exchangeWith(t, list, func(w http.ResponseWriter, _ *http.Request, _ *wire.Message) {
		const tool = `{"name":%q,"inputSchema":{"type":"object","properties":{"a":{"type":"string","x-mcp-header":%[1]q}}}}`
		fmt.Fprintf(w, `{"jsonrpc":"2.0","id":1,"result":{"tools":[%s,%s]}}`, fmt.Sprintf(tool, "not good"), fmt.Sprintf(tool, "good"))
	})
	testkit.Equal(t, testkit.Texts(answer.Body.Get("tools"), "name"), []string{"good"})
}

func TestStatelessStreamIsNotResumed(t *testing.T) {
	answer, asked := exchangeWith(t, statelessCall, func(w http.ResponseWriter, _ *http.Request, _ *wire.Message) {
		w.Header().Set("Content-Type", "text/event-stream")
		fmt.Fprint(w, "id: 1\ndata:\n\n")
	})
	testkit.Failed(t, answer, "connection_lost", "unknown")
	testkit.Equal(t, asked, []string{"tools/call"})
}

func TestSSEIsTriedUnlessTheRefusalIsThatOfAStatelessServer(t *testing.T) {
	for refusal, tried := range map[[2]int]bool{
		{400, -32000}: true, {404, -32001}: true, {405, -32000}: true,
		{400, wire.CodeVersion}: false, {404, wire.CodeMethodNotFound}: false, {500, -32000}: false,
	} {
		answer, asked := exchangeWith(t, wire.New(wire.MethodInitialize, nil), func(w http.ResponseWriter, _ *http.Request, _ *wire.Message) {
			refuse(w, refusal[0], refusal[1])
		})
		testkit.Equal(t, []any{refusal, len(asked) == 2, answer.ErrorCode()}, []any{refusal, tried, int64(refusal[1])})
	}
}
