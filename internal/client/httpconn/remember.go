package httpconn

import (
	"context"
	"crypto/rand"
	"reflect"
	"strings"

	"github.com/mcpbridge/mcpbridge/internal/protocol/catalog"
	"github.com/mcpbridge/mcpbridge/internal/protocol/rpc"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// remember notes what later requests, or a later session, need to know. Conn.mu is held.
func (c *Conn) remember(m, answer *wire.Message) {
	switch uri := m.Body.Get("uri").Text(); {
	case answer.Error != nil:
	case m.Method == wire.MethodSetLevel, m.Method == wire.MethodSubscribe:
		c.standing[uri] = m
	case m.Method == wire.MethodUnsubscribe:
		delete(c.standing, uri)
	case m.Method == wire.MethodListTools, m.Method == wire.MethodListEvents:
		group, _, _ := strings.Cut(m.Method, "/")
		for _, entry := range answer.Body.Get(group).Items() {
			key := paramsKey(m.Method, entry.Get("name"))
			delete(c.params, key)
			if headers := catalog.Headers(entry); headers != nil && len(c.params) < 2*catalog.MaxEntries {
				c.params[key] = headers
			}
		}
	}
}

// paramsKey keeps a tool and an event type of one name apart.
func paramsKey(method string, name wire.Raw) string {
	group, _, _ := strings.Cut(method, "/")
	return group + "/" + name.Text()
}

// headersOf returns the arguments of m that are repeated in headers.
func (c *Conn) headersOf(m *wire.Message) []catalog.Header {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.params[paramsKey(m.Method, m.Body.Get("name"))]
}

// relist reads the tools again, and reports whether the call m would now have other headers.
func (c *Conn) relist(ctx context.Context, s *session, m *wire.Message, sent []catalog.Header) bool {
	server := &rpc.Server{Revision: wire.Stateless}
	var params wire.Object
	for page := 0; m.Method == wire.MethodCallTool && page < catalog.MaxPages; page++ {
		list := server.Request(wire.MethodListTools, params).WithID(wire.String(rand.Text()))
		answer, _ := c.exchange(ctx, s, list)
		c.mu.Lock()
		c.remember(list, answer)
		c.mu.Unlock()
		if params = params.WithText("cursor", answer.Body.Get("nextCursor").Text()); len(params) == 0 {
			break
		}
	}
	return !reflect.DeepEqual(c.headersOf(m), sent)
}
