package relay

import (
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/yosida95/uritemplate/v3"

	"github.com/mcpbridge/mcpbridge/internal/core/hostconn"
	"github.com/mcpbridge/mcpbridge/internal/core/routing"
	"github.com/mcpbridge/mcpbridge/internal/protocol/catalog"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// A host does not know that the shared endpoint changes its names. Its MCP App calls the tool "echo",
// and its text mentions note://1. Such a name is bare: it lacks its host. This file finds that host.

// maxCandidates is how many possible names an error lists.
const maxCandidates = 10

// resolveBareName gives the target its full name if it has a bare one. This comes before every other
// stage, so filters, scopes and records all see the full name.
func (x *Exchange) resolveBareName() error {
	switch {
	case !x.view.shared() || x.dispatcher != nil || x.target.name == "":
		return nil
	case x.target.isTool():
		return x.resolveAppTool()
	case x.request.Method == wire.MethodRead:
		return x.resolveResource()
	}
	return nil
}

// resolveAppTool finds the one host whose MCP App could mean a tool by the target's name.
func (x *Exchange) resolveAppTool() error {
	t, table := &x.target, x.relay.table
	if t.isOwnTool() {
		return nil
	}
	if h := table.Peek(t.host, x.query); h != nil && h.Cached(catalog.Tools).FindShared(t.name) != nil {
		return nil // This is the usual case.
	}
	// A call of github_delete is meant for the host github, also after that has left. It must never go
	// to another host that has a tool of that name.
	only := ""
	if x.relay.hostNames.has(t.host) {
		only = t.host
	}
	var found []*catalog.Entry
	for _, h := range x.view.visible(table.Listed(only, x.query)) {
		list := h.List(x.ctx, catalog.Tools)
		if list.FindShared(t.name) != nil {
			return nil
		}
		if tool := list.Find(t.name); tool != nil && tool.ForApps && list.HasApp() {
			found = append(found, tool)
		}
	}
	found = slices.CompactFunc(found, func(a, b *catalog.Entry) bool { return a.SharedName == b.SharedName })
	switch len(found) {
	case 0:
		return nil
	case 1:
		t.name = found[0].SharedName
		t.host, t.rest = x.view.split(t.kind, t.name)
		return nil
	}
	// A tool that the caller may not use still makes the name ambiguous, but it is not named.
	var names []string
	for _, tool := range found {
		if x.view.showsTool(tool) {
			names = append(names, tool.SharedName)
		}
	}
	return t.ambiguous("several hosts have it", names)
}

// resolveResource finds the one host that has a resource with the target's URI.
func (x *Exchange) resolveResource() error {
	t := &x.target
	// The URI of an app has the same scheme with its host and without, so ui://view/a may be either.
	if t.host != "" && (!catalog.IsAppURI(t.name) || x.relay.hostNames.has(t.host)) {
		return nil
	}
	var having, possible []string
	for _, h := range x.relay.table.Listed("", x.query) {
		if !h.Offers(catalog.Resources.Capability) || x.view.checkHost(h.Name) != nil {
			continue
		}
		shared := catalog.NamespaceURI(h.Name, t.name)
		possible = append(possible, shared)
		if x.hasResource(h, t.name) {
			having = append(having, shared)
		}
	}
	having = slices.Compact(having)
	switch {
	case len(having) == 1:
		*t = x.view.resourceTarget(having[0])
		t.wasBare = true
		return nil
	case len(having) > 1:
		return t.ambiguous("several hosts have it, and "+uriForm, having)
	case len(possible) > 0 && t.host == "":
		return t.ambiguous("no host lists it, and "+uriForm, slices.Compact(possible))
	}
	return nil
}

// hasResource reports whether a host lists a URI, has a template that matches it, or names it as a tool's app.
func (x *Exchange) hasResource(h *hostconn.Attached, uri string) bool {
	if h.List(x.ctx, catalog.Resources).Find(uri) != nil {
		return true
	}
	namesIt := func(tool *catalog.Entry) bool { return catalog.AppURI(tool.Raw) == uri }
	if catalog.IsAppURI(uri) && slices.ContainsFunc(h.List(x.ctx, catalog.Tools).Entries, namesIt) {
		return true
	}
	return len(uri) <= MaxURI && slices.ContainsFunc(h.List(x.ctx, catalog.Templates).Entries, func(e *catalog.Entry) bool {
		fixed, _, _ := strings.Cut(e.Name, "{")
		if !strings.HasPrefix(uri, fixed) || len(e.Name) > MaxURI {
			return false
		}
		template, err := uritemplate.New(e.Name)
		return err == nil && template.Match(uri) != nil
	})
}

// ambiguous returns the error for a bare name whose host is not clear, with the full names that it could stand for.
func (t *target) ambiguous(why string, candidates []string) error {
	if len(t.name) > MaxURI || len(candidates) == 0 {
		return t.unknown(why)
	}
	shown := candidates[:min(len(candidates), maxCandidates)]
	why += "; try " + strings.Join(shown, " or ")
	if more := len(candidates) - len(shown); more > 0 {
		why += fmt.Sprintf(", or one of %d more", more)
	}
	return t.unknown(why).With("candidates", wire.Marshal(shown))
}

// maxHostNames bounds hostNames. Past it, the set begins again from the next host that comes or goes.
const maxHostNames = 100_000

// hostNames remembers the names under which hosts have been attached.
type hostNames struct {
	mu    sync.Mutex
	names map[string]bool
}

func (n *hostNames) note(change routing.Change) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.names == nil || len(n.names) >= maxHostNames {
		n.names = map[string]bool{}
	}
	n.names[change.Name] = true
}

func (n *hostNames) has(name string) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.names[name]
}
