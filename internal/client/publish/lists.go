package publish

import (
	"fmt"

	"github.com/mcpbridge/mcpbridge/internal/protocol/catalog"
	"github.com/mcpbridge/mcpbridge/internal/protocol/rpc"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

func offers(server *rpc.Server, kind catalog.Kind) bool {
	return server.Capabilities.Get(kind.Capability).Exists()
}

// noteList records how the server has answered the bridge's own request for a list, since agents see
// only what the bridge could read. The response is nil if the bridge has given up waiting. The bridge
// asks again with backoff. Any other request is ignored.
func (p *pool) noteList(f *flight, response *wire.Message) {
	kind, isList := catalog.ListedBy(f.request.Method)
	cursor := f.request.Body.Get("cursor")
	// Some servers mean the end by an empty cursor and refuse to be asked for it, which the bridge allows for.
	if !isList || f.fromAgent || string(cursor) == `""` {
		return
	}
	// A server is of use without its other lists if it has tools, and without templates in any case.
	vital := offers(p.handshake, kind) && kind != catalog.Templates && (kind == catalog.Tools || !offers(p.handshake, catalog.Tools))
	var trouble error
	switch {
	case !offers(p.handshake, kind):
	case response == nil:
		trouble = fmt.Errorf("%s was not answered in time", kind.Method)
	case response.ErrorCode() == wire.CodeMethodNotFound && !vital:
	case response.Error != nil:
		trouble = listFailure(kind, response)
	case cursor == nil && !response.Body.Get("nextCursor").Exists():
		trouble = unusableList(kind, response)
	}
	p.health.setList(kind, trouble, vital)
}

func listFailure(kind catalog.Kind, response *wire.Message) error {
	message := response.Error.Get("message").Text()
	if response.ErrorCode() != wire.CodeBridge { // It is in the server's words.
		message = wire.Quote(message)
	}
	return fmt.Errorf("%s fails: %s", kind.Method, message)
}

// unusableList says why agents get nothing from a list of one page, unless it is merely empty.
func unusableList(kind catalog.Kind, response *wire.Message) error {
	list := response.Body.Get(kind.Field)
	if list == nil || list.Exists() && !list.IsArray() {
		return fmt.Errorf("the answer to %s has no list named %s", kind.Method, kind.Field)
	}
	var trouble error
	for _, entry := range list.Items() {
		err := catalog.Check(kind, entry)
		if err == nil {
			return nil
		}
		trouble = fmt.Errorf("every entry of %s is invalid, such as %s: %w", kind.Method, wire.Quote(entry.Get(kind.Key).Text()), err)
	}
	return trouble
}
