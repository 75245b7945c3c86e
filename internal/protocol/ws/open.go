package ws

import (
	"bufio"
	"cmp"
	"context"
	"io"
	"net"
	"net/http"
	"time"

	"github.com/coder/websocket"

	"github.com/mcpbridge/mcpbridge/internal/protocol/membudget"
)

// Accept upgrades a request whose origin the caller has checked. If it fails, it has answered the request.
// Large messages wait for room in the budget, if one is given.
func Accept(w http.ResponseWriter, r *http.Request, limit int, keepalive time.Duration, room *membudget.Budget) (*Conn, error) {
	u := &upgrader{ResponseWriter: w}
	conn, err := websocket.Accept(u.ifHijackable(), r, &websocket.AcceptOptions{Subprotocols: []string{Subprotocol}, InsecureSkipVerify: true})
	if err != nil {
		return nil, err
	}
	return newConn(conn, u.buffer, limit, keepalive, room), nil
}

// upgrader adds a write buffer to the connection when the library takes it over.
type upgrader struct {
	http.ResponseWriter
	buffer *writeBuffer
}

// ifHijackable returns the upgrader if the response can be hijacked. Otherwise it returns the bare response,
// which the library then refuses.
func (u *upgrader) ifHijackable() http.ResponseWriter {
	for w := u.ResponseWriter; ; {
		switch inner := w.(type) {
		case http.Hijacker:
			return u
		case interface{ Unwrap() http.ResponseWriter }:
			w = inner.Unwrap()
		default:
			return u.ResponseWriter
		}
	}
}

func (u *upgrader) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	if gin, ok := u.ResponseWriter.(interface{ WriteHeaderNow() }); ok { // as the library would
		gin.WriteHeaderNow()
	}
	conn, buffered, err := http.NewResponseController(u.ResponseWriter).Hijack()
	if err != nil {
		return nil, nil, err
	}
	u.buffer = newWriteBuffer(conn)
	// Small bufio buffers will do for a socket that is mostly idle. Large reads bypass the reader's, and
	// the write buffer gathers what the writer's lets through.
	if buffered.Reader.Buffered() == 0 {
		buffered.Reader = bufio.NewReaderSize(u.buffer, 1024)
	}
	return bufferedConn{conn, u.buffer}, bufio.NewReadWriter(buffered.Reader, bufio.NewWriterSize(u.buffer, 64)), nil
}

type bufferedConn struct {
	net.Conn
	buffer *writeBuffer
}

func (c bufferedConn) Read(p []byte) (int, error)  { return c.buffer.Read(p) }
func (c bufferedConn) Write(p []byte) (int, error) { return c.buffer.Write(p) }
func (c bufferedConn) Close() error                { return c.buffer.Close() }

// Dial opens a socket with client, which may be nil. The response is nil if none came, and need not be closed.
func Dial(ctx context.Context, url string, client *http.Client, header http.Header, limit int) (*Conn, *http.Response, error) {
	lined := *cmp.Or(client, http.DefaultClient)
	d := &dialer{RoundTripper: cmp.Or(lined.Transport, http.DefaultTransport)}
	lined.Transport = d
	conn, response, err := websocket.Dial(
		ctx,
		url,
		&websocket.DialOptions{HTTPClient: &lined, HTTPHeader: header, Subprotocols: []string{Subprotocol}},
	)
	if err != nil {
		return nil, response, err
	}
	return newConn(conn, d.buffer, limit, DefaultKeepalive, nil), response, nil
}

// dialer adds a write buffer to the connection of a client's upgrade.
type dialer struct {
	http.RoundTripper
	buffer *writeBuffer
}

func (d *dialer) RoundTrip(r *http.Request) (*http.Response, error) {
	response, err := d.RoundTripper.RoundTrip(r)
	if err == nil && response.StatusCode == http.StatusSwitchingProtocols {
		if conn, ok := response.Body.(io.ReadWriteCloser); ok {
			d.buffer = newWriteBuffer(conn)
			response.Body = d.buffer
		}
	}
	return response, err
}
