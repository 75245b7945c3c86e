package httpconn

import (
	"net/http"
	"regexp"

	"github.com/mcpbridge/mcpbridge/internal/base/redact"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// authorized sends a request with the login's token, if there is one. A request that is refused
// with 401 has not run, so it is sent once more if there is a newer token to be had.
func (c *Conn) authorized(request *http.Request) (*http.Response, error) {
	if c.Token == nil {
		return c.client.Do(request)
	}
	token, err := c.Token("")
	if err != nil {
		return nil, err
	}
	response, err := c.withToken(request, token)
	if err != nil || response.StatusCode != http.StatusUnauthorized {
		return response, err
	}
	fresh, err := c.Token(token)
	if err != nil {
		c.Log.Warn("there is no newer token", "error", err)
	}
	if fresh == token || fresh == "" {
		return response, nil
	}
	_ = response.Body.Close()
	request.Body, err = request.GetBody()
	if err != nil {
		return nil, err
	}
	return c.withToken(request, fresh)
}

// withToken sends a copy of the request, since the client adds the cookies to the one that it gets.
func (c *Conn) withToken(request *http.Request, token string) (*http.Response, error) {
	request = request.Clone(request.Context())
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	c.mu.Lock()
	s, changed := c.session, token != c.token
	if changed {
		c.scrub = redact.Scrubber(append([]string{token, c.token}, c.Secrets...))
		c.token = token
	}
	c.mu.Unlock()
	if changed && token != "" && c.opened.Load() { // Another token may see other tools.
		c.announceListChanges(s)
	}
	return c.client.Do(request)
}

func (c *Conn) lastToken() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.token
}

// maskSecrets masks our credentials in an error of the server's, which agents get to read.
func (c *Conn) maskSecrets(m *wire.Message) *wire.Message {
	if m.Error == nil {
		return m
	}
	c.mu.Lock()
	scrub := c.scrub
	c.mu.Unlock()
	m = m.Copy()
	m.Error = scrubbed(m.Error, scrub)
	return m
}

// scrubbed edits only strings, and keeps the bytes of a value that has no credential.
func scrubbed(value wire.Raw, scrub func(string) string) wire.Raw {
	return jsonString.ReplaceAllFunc(value, func(quoted []byte) []byte {
		text := wire.Raw(quoted).Text()
		if masked := scrub(text); masked != text {
			return wire.String(masked)
		}
		return quoted
	})
}

var jsonString = regexp.MustCompile(`"(?:[^"\\]|\\.)*"`)
