package bench

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpbridge/mcpbridge/internal/protocol/mcphttp"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
	"github.com/mcpbridge/mcpbridge/internal/test/bench/echo"
	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

// text is what a call sends after its own number of eight digits.
type text struct {
	plain   string
	encoded []byte // as JSON, less the quotes
}

// prose makes texts of size bytes, with the line breaks and quotes that JSON has to escape.
func prose(size int) text {
	const line = "The quick brown fox said \"jump\" to the lazy dog, who stayed where he was all day.\n"
	plain := strings.Repeat(line, size/len(line)+1)[:size-8]
	quoted := wire.String(plain)
	return text{plain, quoted[1 : len(quoted)-1]}
}

// target is an echo tool at an endpoint.
type target struct{ url, tool, revision string }

// agent calls its target's tool, and fails unless it gets the text back.
type agent func(n int64, t text) error

type withToken struct{ http.Transport }

func (w *withToken) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.Header.Set("Authorization", "Bearer "+testkit.Token)
	return w.Transport.RoundTrip(r)
}

// sdkAgent is a go-sdk client.
func sdkAgent(tb testing.TB, to target) agent {
	transport := &withToken{}
	session, err := mcp.NewClient(&mcp.Implementation{Name: "agent", Version: "1"}, nil).Connect(context.Background(),
		&mcp.StreamableClientTransport{Endpoint: to.url, HTTPClient: &http.Client{Transport: transport}},
		&mcp.ClientSessionOptions{ProtocolVersion: to.revision})
	testkit.Check(tb, err)
	tb.Cleanup(func() {
		_ = session.Close()
		transport.CloseIdleConnections()
	})
	return func(n int64, t text) error {
		sent := fmt.Sprintf("%08d%s", n, t.plain)
		result, err := session.CallTool(tb.Context(), &mcp.CallToolParams{Name: to.tool, Arguments: echo.Arguments{Text: sent}})
		if err == nil && result.Content[0].(*mcp.TextContent).Text != sent {
			err = fmt.Errorf("call %d got a wrong answer", n)
		}
		return err
	}
}

func lightAgent(tb testing.TB, to target) agent { return dialLight(tb, to).call }

// caller makes one request after another, and decodes no JSON but the envelope of each answer.
type caller struct {
	target
	meta   string // ends the params of each request
	lastID int64
	// roundTrip sends the parts of a request, and returns its answer, which is good until the next.
	roundTrip func(parts ...[]byte) ([]byte, error)
}

const (
	clientInfo  = `{"name":"agent","version":"1"}`
	initialized = `{"jsonrpc":"2.0","method":"notifications/initialized"}`
)

func initialize(revision string) []byte {
	const format = `{"jsonrpc":"2.0","id":0,"method":"initialize","params":{"protocolVersion":%q,"capabilities":{},"clientInfo":%s}}`
	return fmt.Appendf(nil, format, revision, clientInfo)
}

// light is an agent that costs little itself. It has one HTTP connection.
type light struct {
	caller
	conn    net.Conn
	in      *bufio.Reader
	head    string // of each request
	session string // its Mcp-Session-Id
	body    bytes.Buffer
}

func dialLight(tb testing.TB, to target) *light {
	u, err := url.Parse(to.url)
	testkit.Check(tb, err)
	conn, err := new(net.Dialer).DialContext(tb.Context(), "tcp", u.Host)
	testkit.Check(tb, err)
	tb.Cleanup(func() { _ = conn.Close() })
	l := &light{conn: conn, in: bufio.NewReader(conn)}
	l.caller = caller{target: to, roundTrip: l.postRequest}
	l.head = fmt.Sprintf("POST %s HTTP/1.1\r\nHost: %s\r\nAuthorization: Bearer %s\r\n"+
		"Content-Type: application/json\r\nAccept: application/json, text/event-stream\r\n", u.RequestURI(), u.Host, testkit.Token)
	if to.revision == wire.Stateless {
		l.head += fmt.Sprintf("%s: %s\r\nMcp-Method: tools/call\r\nMcp-Name: %s\r\n", mcphttp.Version, to.revision, to.tool)
		l.meta = fmt.Sprintf(`,"_meta":{%q:%q,%q:{},%q:%s}`,
			wire.MetaVersion, to.revision, wire.MetaCapabilities, wire.MetaClientInfo, clientInfo)
		return l
	}
	header, err := l.post(initialize(to.revision))
	testkit.Check(tb, err)
	l.head += fmt.Sprintf("%s: %s\r\n", mcphttp.Version, to.revision)
	l.session = header.Get(mcphttp.SessionID)
	if l.session != "" {
		l.head += fmt.Sprintf("%s: %s\r\n", mcphttp.SessionID, l.session)
	}
	_, err = l.post([]byte(initialized))
	testkit.Check(tb, err)
	return l
}

// post leaves the body of the response in l.body.
func (l *light) post(parts ...[]byte) (http.Header, error) {
	size := 0
	for _, part := range parts {
		size += len(part)
	}
	request := append(net.Buffers{[]byte(l.head + "Content-Length: " + strconv.Itoa(size) + "\r\n\r\n")}, parts...)
	if _, err := request.WriteTo(l.conn); err != nil {
		return nil, err
	}
	response, err := http.ReadResponse(l.in, nil)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	l.body.Reset()
	_, err = l.body.ReadFrom(response.Body)
	return response.Header, err
}

// postRequest returns the body of the response, or its last message if it is a stream.
func (l *light) postRequest(parts ...[]byte) ([]byte, error) {
	header, err := l.post(parts...)
	if err != nil {
		return nil, err
	}
	frame := l.body.Bytes()
	if strings.HasPrefix(header.Get("Content-Type"), mcphttp.EventStream) {
		for line := range bytes.Lines(frame) {
			if bytes.HasPrefix(line, []byte("data: {")) {
				frame = line[len("data: "):]
			}
		}
	}
	return frame, nil
}

// request returns the result of a request with these members of params, which is good until the next.
func (c *caller) request(method string, params ...[]byte) (wire.Object, error) {
	c.lastID++
	parts := append([][]byte{fmt.Appendf(nil, `{"jsonrpc":"2.0","id":%d,"method":"%s","params":{`, c.lastID, method)}, params...)
	frame, err := c.roundTrip(append(parts, []byte(c.meta+"}}"))...)
	if err != nil {
		return nil, err
	}
	m, err := wire.Parse(frame)
	switch {
	case err != nil:
		return nil, fmt.Errorf("%w: %.200s", err, frame)
	case m.Error != nil:
		return nil, m.Err()
	case string(m.ID) != strconv.FormatInt(c.lastID, 10):
		return nil, fmt.Errorf("request %d was answered as %s", c.lastID, m.ID)
	}
	return m.Body, nil
}

func (c *caller) call(n int64, t text) error {
	number := fmt.Appendf(nil, `"text":"%08d`, n)
	result, err := c.request(wire.MethodCallTool, []byte(`"name":"`+c.tool+`","arguments":{`), number, t.encoded, []byte(`"}`))
	if err != nil {
		return err
	}
	_, rest, _ := bytes.Cut(result.Get("content"), number)
	if rest, whole := bytes.CutPrefix(rest, t.encoded); !whole || !bytes.HasPrefix(rest, []byte(`"`)) {
		return fmt.Errorf("call %d got a wrong answer: %.200s", n, result.Raw())
	}
	return nil
}
