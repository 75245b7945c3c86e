package relay

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/base/glob"
	"github.com/mcpbridge/mcpbridge/internal/core/routing"
	"github.com/mcpbridge/mcpbridge/internal/protocol/catalog"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// This file decides which tools an agent is shown, and which of the bridge's own it may call.

// These are the values of [View.Own]. The empty string means OwnAll.
const (
	OwnAll  = "all"
	OwnAuto = "auto" // All can be called, but only those that are of use now are listed.
	OwnNone = "none"
)

// patternsWait bounds how long a list of tools waits for the node that has the tenant's patterns.
const patternsWait = time.Second

// ReadShown reads the parameters of /mcp that choose which tools the model is shown. [View.Check] checks them.
func (v *View) ReadShown(query url.Values) error {
	v.Own = query.Get("own")
	for _, globs := range query["keep"] {
		for glob := range strings.SplitSeq(globs, ",") {
			v.Keep = append(v.Keep, strings.TrimSpace(glob))
		}
	}
	if query.Has("search") {
		search, err := strconv.ParseBool(query.Get("search"))
		if err != nil {
			return errors.New("search must be 1 or 0")
		}
		v.Search = search
	}
	return nil
}

func (v *View) checkShown() error {
	switch {
	case !slices.Contains([]string{"", OwnAll, OwnAuto, OwnNone}, v.Own):
		return errors.New("own must be all, auto or none")
	case v.Search && !v.shared():
		return fmt.Errorf("search works only on /mcp; to search one host there, add tools=%s_*", v.Host)
	case len(v.Keep) > 0 && !v.Search:
		return errors.New("keep needs search, since every tool is listed without it")
	case len(v.Keep) > MaxGlobs:
		return fmt.Errorf("keep has more patterns than the limit of %d", MaxGlobs)
	case slices.ContainsFunc(v.Keep, func(pattern string) bool { return len(pattern) > MaxGlobSize }):
		return fmt.Errorf("a pattern of keep is longer than the limit of %d bytes", MaxGlobSize)
	}
	return nil
}

// showsTool reports whether a host's tool is within both the filter and the scope.
func (v *View) showsTool(tool *catalog.Entry) bool {
	return v.allows(tool.SharedName) && v.Scope.Tools.Allow(tool.SharedName)
}

// showsModel reports whether the bridge's own tools may tell the model of a host's tool.
func (v *View) showsModel(tool *catalog.Entry) bool { return tool.ForModel && v.showsTool(tool) }

// keepsListed reports whether a tool stands in tools/list, as opposed to being left for the search to find.
func (v *View) keepsListed(name string) bool { return !v.Search || glob.Any(v.Keep, name) }

// These say why an agent may not use one of the bridge's tools.
var (
	errNeedsDispatch = errors.New("it is offered only with ?dispatch=1 or ?search=1")
	errNeedsSearch   = errors.New("it is offered only with ?search=1")
	errOwnNone       = errors.New("this endpoint has own=none")
	errFiltered      = errors.New("it is not in this endpoint's filter")
	errOutOfScope    = errors.New("the credential does not allow it")
)

// checkOwnTool says why the agent may not use one of the bridge's tools, if it may not. The tools
// that find hosts and their tools pass any filter, since they show only what the filter lets through.
func (v *View) checkOwnTool(tool *ownTool) error {
	switch {
	case tool.group == groupDispatch && !v.Dispatch && !v.Search:
		return errNeedsDispatch
	case tool.group == groupSearch && !v.Search:
		return errNeedsSearch
	case tool.reachesOthers():
		return nil
	case v.Own == OwnNone:
		return errOwnNone
	case tool.group == groupHosts:
		return nil
	case !v.allows(tool.name):
		return errFiltered
	case tool.group == groupEvents && !v.Scope.Events.AllowSome(""):
		return errOutOfScope
	case tool.group == groupPatterns && !v.Scope.Events.Allow(outcomeEvent):
		return errOutOfScope
	}
	return nil
}

// listedOwnTools returns the definitions of the bridge's tools that stand in tools/list.
func (x *Exchange) listedOwnTools() []wire.Raw {
	var listed []wire.Raw
	for _, tool := range x.offeredOwnTools() {
		switch {
		case tool == searchTool:
			listed = append(listed, x.searchDefinition())
		case tool == callReadOnlyTool && !x.view.Search && x.view.Own != OwnAuto:
			// Agents that use plain dispatch=1 keep the list that they know.
		case tool.run == nil || x.view.keepsListed(tool.name):
			listed = append(listed, tool.definition)
		}
	}
	return listed
}

// offeredOwnTools returns the bridge's tools that the agent may use, less those that own=auto leaves out.
func (x *Exchange) offeredOwnTools() []*ownTool {
	canChoose, canWait := true, true
	if x.view.Own == OwnAuto {
		canChoose = x.hasChoiceOfInstance()
		canWait = x.hasEventTypes() || x.hasPatterns()
	}
	return slices.DeleteFunc(slices.Clone(ownTools), func(tool *ownTool) bool {
		switch {
		case x.view.checkOwnTool(tool) != nil:
			return true
		case tool == useHostTool:
			return !canChoose
		case tool.group == groupEvents || tool.group == groupPatterns:
			return !canWait
		}
		return false
	})
}

// hasChoiceOfInstance reports whether the session could pin another instance, or has a pin to undo.
func (x *Exchange) hasChoiceOfInstance() bool {
	return slices.ContainsFunc(x.relay.table.Usable("", x.query), func(s routing.Status) bool {
		return (!s.Serves || s.Pinned) && x.view.Scope.Sees(s.Host.Name)
	})
}

// hasEventTypes reports whether a host in view or a sender offers an event type that is in scope.
func (x *Exchange) hasEventTypes() bool {
	ctx, cancel := context.WithTimeout(x.ctx, patternsWait) // a database that hangs must not hold up the list of tools
	defer cancel()
	return len(x.eventTypes(ctx, "", x.relay.table.Listed("", x.query))) > 0
}

// hasPatterns reports whether the session has patterns, whose outcomes may come after their hosts have left.
func (x *Exchange) hasPatterns() bool {
	ctx, cancel := context.WithTimeout(x.ctx, patternsWait)
	defer cancel()
	patterns, err := x.relay.events.ListPatterns(ctx, x.query.Session)
	return err == nil && len(patterns) > 0
}

// changedLists returns the capabilities whose lists may differ for this agent after a change.
func (v *View) changedLists(change routing.Change) []string {
	changed := change.Capabilities
	if v.Own == OwnAuto && slices.Contains(changed, catalog.Events.Capability) && !slices.Contains(changed, catalog.Tools.Capability) {
		return append(slices.Clip(changed), catalog.Tools.Capability)
	}
	return changed
}
