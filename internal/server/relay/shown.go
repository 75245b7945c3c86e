package relay

import (
	"context"
	"errors"
	"net/url"
	"slices"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/core/routing"
	"github.com/mcpbridge/mcpbridge/internal/protocol/catalog"
)

// This file decides which of the bridge's own tools an agent may call, and which it is shown.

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
	return nil
}

func (v *View) checkShown() error {
	if !slices.Contains([]string{"", OwnAll, OwnAuto, OwnNone}, v.Own) {
		return errors.New("own must be all, auto or none")
	}
	return nil
}

// These say why an agent may not use one of the bridge's tools.
var (
	errNeedsDispatch = errors.New("it is offered only with ?dispatch=1")
	errOwnNone       = errors.New("this endpoint has own=none")
	errFiltered      = errors.New("it is not in this endpoint's filter")
	errOutOfScope    = errors.New("the credential does not allow it")
)

// checkOwnTool says why the agent may not use one of the bridge's tools, if it may not. The tools
// that find hosts and their tools pass any filter, since they show only what the filter lets through.
func (v *View) checkOwnTool(tool *ownTool) error {
	switch {
	case tool.group == groupDispatch && !v.Dispatch:
		return errNeedsDispatch
	case tool.group == groupDispatch:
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
		case tool == callReadOnlyTool:
			return x.view.Own != OwnAuto // Agents that use plain dispatch=1 keep the list that they know.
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

// hasEventTypes reports whether a host in view offers an event type that is in scope.
func (x *Exchange) hasEventTypes() bool {
	return len(x.entries(catalog.Events, x.relay.table.Listed("", x.query))) > 0
}

// hasPatterns reports whether the session has patterns, whose outcomes may come after their hosts have left.
func (x *Exchange) hasPatterns() bool {
	ctx, cancel := context.WithTimeout(x.ctx, patternsWait)
	defer cancel()
	patterns, err := x.relay.home.ListPatterns(ctx, x.query.Session)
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
