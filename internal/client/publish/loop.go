package publish

import (
	"errors"
	"slices"
	"strings"

	"github.com/mcpbridge/mcpbridge/internal/base/syncx"
	"github.com/mcpbridge/mcpbridge/internal/protocol/rpc"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// ErrLoop ends [Server.Run] if the server turns out to be the bridge that it is published on, which would
// list its own tools without end.
//
// A loop is told by what the server answers, and not by its command or its address. So a script, a proxy,
// ssh or another name for the machine cannot hide one, and another bridge can still be published.
var ErrLoop = errors.New("it leads back to this bridge, which would publish its own tools without end")

// listHostsTool is the tool with which a bridge says who is attached to it.
const listHostsTool = "bridge_list_hosts"

// watchForLoop asks the main server, each time that pool.loopSuspected is signalled, whether this very host
// is attached to it. It lasts as long as the link.
func (u *upstream) watchForLoop(link *rpc.Link) {
	p := u.pool
	isThisHost := func(host wire.Raw) bool {
		return host.Get("name").Text() == p.Name && host.Get("instance").Text() == p.Instance
	}
	for {
		select {
		case <-p.loopSuspected:
		case <-link.Done():
			return
		}
		if p.Allows != nil && !p.Allows(listHostsTool) || p.Guards != nil && p.Guards(listHostsTool) {
			continue // The user's rules hold for our own calls too.
		}
		answers, _ := u.ask(link, wire.MethodCallTool, wire.Object{}.WithText("name", listHostsTool).With("arguments", wire.Empty))
		answer := <-answers // If the link ends, that is the answer.
		// The text is read, and not structuredContent, which an older proxy drops.
		for _, block := range answer.Body.Get("content").Items() {
			hosts := wire.Raw(block.Get("text").Text())
			if wire.Valid(hosts) && slices.ContainsFunc(hosts.Get("hosts").Items(), isThisHost) {
				u.stop(ErrLoop)
			}
		}
	}
}

// suspectLoopIfBridge has the server asked about a loop if its handshake says that it is a bridge.
func (p *pool) suspectLoopIfBridge() {
	if p.handshake.Info.Get("name").Text() == wire.Implementation.Get("name").Text() {
		syncx.Wake(p.loopSuspected)
	}
}

// checkListForLoop looks for signs of a loop in the server's answer to a request, if that is a list of tools.
func (p *pool) checkListForLoop(request, response *wire.Message) {
	if request.Method != wire.MethodListTools {
		return
	}
	p.suspectLoopIfBridge()
	names := map[string]bool{}
	for _, tool := range response.Body.Get("tools").Items() {
		names[tool.Get("name").Text()] = true
	}
	if names[listHostsTool] { // A proxy may have a name of its own in the handshake.
		syncx.Wake(p.loopSuspected)
	}
	// A filter may hide that tool. A loop then shows as one tool under our prefix none, one and two times.
	prefix := p.Name + "_"
	for name := range names {
		if bare, twice := strings.CutPrefix(name, prefix+prefix); twice && names[bare] && names[prefix+bare] {
			p.main.stop(ErrLoop)
		}
	}
}
