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

// Accept upgrades a request whose origin the caller has checked. If it fails, it has answered.
// The large messages that it reads wait for room, which may be nil.
func Accept(w http.ResponseWriter, r *http.Request, limit int, keepalive time.Duration, room *membudget.Budget) (*Conn, error) {
	u := &upgrader{ResponseWriter: w}
	conn, err := websocket.Accept(u.ifAble(), r, &websocket.AcceptOptions{Subprotocols: []string{Subprotocol}, InsecureSkipVerify: true})
	if err != nil {
		return nil, err
	}
	return newConn(conn, u.line, limit, keepalive, room), nil
}

// upgrader puts a line on the connection that the library takes over.
type upgrader struct {
	http.ResponseWriter
	line *line
}

// ifAble leaves it to the library to refuse a response that cannot be taken over.
func (u *upgrader) ifAble() http.ResponseWriter {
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
	u.line = newLine(conn)
	// Small buffers will do for a socket that is mostly idle: large reads go around the one, and the
	// line gathers what the other writes. The library points the reader at the line.
	if buffered.Reader.Buffered() == 0 {
		buffered.Reader = bufio.NewReaderSize(u.line, 1024)
	}
	return lineConn{conn, u.line}, bufio.NewReadWriter(buffered.Reader, bufio.NewWriterSize(u.line, 64)), nil
}

type lineConn struct {
	net.Conn
	line *line
}

func (c lineConn) Read(p []byte) (int, error)  { return c.line.Read(p) }
func (c lineConn) Write(p []byte) (int, error) { return c.line.Write(p) }
func (c lineConn) Close() error                { return c.line.Close() }

// Dial opens a socket with client, which may be nil. The response is nil if none came, and need not be closed.
func Dial(ctx context.Context, url string, client *http.Client, header http.Header, limit int) (*Conn, *http.Response, error) {
	lined := *cmp.Or(client, http.DefaultClient)
	d := &dialer{RoundTripper: cmp.Or(lined.Transport, http.DefaultTransport)}
	lined.Transport = d
	conn, response, err := websocket.Dial(ctx, url, &websocket.DialOptions{HTTPClient: &lined, HTTPHeader: header, Subprotocols: []string{Subprotocol}})
	if err != nil {
		return nil, response, err
	}
	return newConn(conn, d.line, limit, DefaultKeepalive, nil), response, nil
}

// dialer is to a client what upgrader is to a server.
type dialer struct {
	http.RoundTripper
	line *line
}

func (d *dialer) RoundTrip(r *http.Request) (*http.Response, error) {
	response, err := d.RoundTripper.RoundTrip(r)
	if err == nil && response.StatusCode == http.StatusSwitchingProtocols {
		if conn, ok := response.Body.(io.ReadWriteCloser); ok {
			d.line = newLine(conn)
			response.Body = d.line
		}
	}
	return response, err
}
