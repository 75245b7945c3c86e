package httpconn

import (
	"context"
	"reflect"
	"slices"
	"strings"

	"github.com/mcpbridge/mcpbridge/internal/protocol/catalog"
	"github.com/mcpbridge/mcpbridge/internal/protocol/rpc"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// rememberLocked notes what later requests, or a later session, need to know.
func (c *Conn) rememberLocked(m, answer *wire.Message) {
	switch uri := m.Body.Get("uri").Text(); {
	case answer.Error != nil:
	case m.Method == wire.MethodSetLevel, m.Method == wire.MethodSubscribe:
		c.settings[uri] = m // The log level has no URI, so it is kept under the empty key.
	case m.Method == wire.MethodUnsubscribe:
		delete(c.settings, uri)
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

// withoutBadHeaders takes the tools whose x-mcp-header is invalid out of an answer to tools/list.
func (c *Conn) withoutBadHeaders(answer *wire.Message) *wire.Message {
	tools := answer.Body.Get("tools").Items()
	listed := len(tools)
	tools = slices.DeleteFunc(tools, func(tool wire.Raw) bool {
		err := catalog.CheckHeaders(tool)
		if err != nil {
			c.Log.Warn("a tool is left out", "tool", wire.Quote(tool.Get("name").Text()), "reason", err)
		}
		return err != nil
	})
	if len(tools) < listed {
		answer = answer.Copy()
		answer.Body = answer.Body.With("tools", wire.Array(tools))
	}
	return answer
}

// relist reads the tools again, and reports whether the call m would now have other headers.
func (c *Conn) relist(ctx context.Context, s *session, m *wire.Message, sent []catalog.Header) bool {
	server := &rpc.Server{Revision: wire.Stateless}
	var params wire.Object
	for page := 0; m.Method == wire.MethodCallTool && page < catalog.MaxPages; page++ {
		list := withOwnID(server.Request(wire.MethodListTools, params))
		answer := c.withoutBadHeaders(c.exchange(ctx, s, list).message)
		c.mu.Lock()
		c.rememberLocked(list, answer)
		c.mu.Unlock()
		params = wire.Object{}.WithText("cursor", answer.Body.Get("nextCursor").Text())
		if len(params) == 0 {
			break
		}
	}
	return !reflect.DeepEqual(c.headersOf(m), sent)
}
