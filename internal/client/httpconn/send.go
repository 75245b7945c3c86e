package httpconn

import (
	"bytes"
	"cmp"
	"context"
	"crypto/x509"
	"errors"
	"maps"
	"net/http"
	"net/http/httptrace"
	"strings"
	"sync/atomic"

	"github.com/mcpbridge/mcpbridge/internal/hosting/dial"
	"github.com/mcpbridge/mcpbridge/internal/protocol/mcphttp"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

const maxRedirects = 5

// checkRedirect follows only a redirect that keeps the method and the recipient. The step from http
// to https on the default ports keeps the recipient too.
func checkRedirect(next *http.Request, before []*http.Request) error {
	last := before[len(before)-1]
	from, to := mcphttp.Origin(last.URL), mcphttp.Origin(next.URL)
	upgraded := last.URL.Port() == "" && to == strings.Replace(from, "http://", "https://", 1)
	if len(before) > maxRedirects || next.Method != last.Method || to != from && !upgraded {
		return http.ErrUseLastResponse
	}
	return nil
}

// tell sends a message that expects no answer.
func (c *Conn) tell(s *session, m *wire.Message) {
	ctx, cancel := context.WithTimeout(c.ctx, SendTimeout)
	defer cancel()
	response, err := c.post(ctx, s, m)
	if err == nil {
		if response.StatusCode/100 != 2 {
			err = c.maskSecrets(c.refusal(response).message).Err()
		}
		_ = response.Body.Close()
	}
	if err != nil && c.ctx.Err() == nil {
		c.Log.Warn("a message was not delivered", "method", m.Method, "error", err)
	}
}

// send posts a request. Its error says whether the request may have run.
func (c *Conn) send(ctx context.Context, s *session, m *wire.Message) (*http.Response, error) {
	var connected atomic.Bool
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { connected.Store(true) }})
	response, err := c.post(ctx, s, m)
	_, untrusted := errors.AsType[x509.UnknownAuthorityError](err)
	switch {
	case err == nil:
		return response, nil
	case connected.Load():
		return nil, wire.Lostf(wire.ReasonConnectionLost, "the connection to %s ended before it answered (%v)", c.Peer, err)
	case untrusted:
		const format = "%s cannot be reached: %v; for a private CA, give --ca-file"
		return nil, wire.Errorf(wire.CodeBridge, wire.ReasonUnreachable, format, c.Peer, err)
	}
	return nil, wire.Errorf(wire.CodeBridge, wire.ReasonUnreachable, "%s cannot be reached: %v", c.Peer, err)
}

// post sends any message, with the headers that its revision asks for.
func (c *Conn) post(ctx context.Context, s *session, m *wire.Message) (*http.Response, error) {
	header := http.Header{"Content-Type": {mcphttp.JSON}, "Accept": {mcphttp.JSON + ", " + mcphttp.EventStream}}
	if version := m.Meta.Get(wire.MetaVersion).Text(); version != "" && !wire.IsStateful(version) && s.endpoint == nil {
		s = &session{revision: version}
		mcphttp.Set(header, append(mcphttp.Standard(m), mcphttp.Params(m, c.headersOf(m))...))
	}
	id := s.id()
	response, err := c.do(ctx, s, http.MethodPost, header, m.Encode())
	if err == nil && response.StatusCode/100 == 2 {
		s.replaceID(id, response.Header.Get(mcphttp.SessionID))
	}
	return response, err
}

// do makes one HTTP request in a session, with the user's headers and the login's token.
func (c *Conn) do(ctx context.Context, s *session, method string, header http.Header, body []byte) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, method, cmp.Or(s.endpoint, c.URL).String(), bytes.NewReader(body))
	if err == nil && c.Header != nil {
		request.Header, err = c.Header()
	}
	if err != nil {
		return nil, err
	}
	maps.Copy(request.Header, header)
	if id := s.id(); id != "" {
		request.Header.Set(mcphttp.SessionID, id)
	}
	if s.revision != "" {
		request.Header.Set(mcphttp.Version, s.revision)
	}
	response, err := c.authorized(request)
	return response, dial.WithoutURL(err)
}
