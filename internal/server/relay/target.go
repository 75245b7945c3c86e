package relay

import (
	"slices"
	"strings"

	"github.com/mcpbridge/mcpbridge/internal/protocol/catalog"
	"github.com/mcpbridge/mcpbridge/internal/protocol/ident"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// subject is the tool, prompt or resource that a request is about.
type subject struct {
	kind catalog.Kind
	path []string // of its name in the params
	name string
}

func subjectOf(m *wire.Message) subject {
	s := subject{kind: catalog.Resources, path: []string{"uri"}}
	switch {
	case m.Method == wire.MethodCallTool:
		s = subject{kind: catalog.Tools, path: []string{"name"}}
	case m.Method == wire.MethodGetPrompt:
		s = subject{kind: catalog.Prompts, path: []string{"name"}}
	case m.Method == methodComplete && m.Body.Get("ref", "type").Text() == "ref/prompt":
		s = subject{kind: catalog.Prompts, path: []string{"ref", "name"}}
	case m.Method == methodComplete:
		s.path = []string{"ref", "uri"}
	}
	s.name = m.Body.Get(s.path...).Text()
	return s
}

// unknown is the error for a subject that no host has.
func (s subject) unknown(why string) error {
	what := strings.TrimSuffix(s.kind.Field, "s")
	if s.name == "" {
		return badParams("the request needs the %s's %s, as a string", what, s.kind.Key)
	}
	err := wire.Errorf(wire.CodeInvalidParams, "unknown_"+what, "there is no %s %s: %s", what, wire.Quote(s.name), why)
	if s.kind == catalog.Resources {
		err.With("uri", wire.String(s.name)).Code = wire.CodeResourceNotFound
	}
	return err
}

// hostOf returns the name of the host that a request is for.
func (v *View) hostOf(m *wire.Message) (string, error) {
	if !v.shared() {
		return v.Host, nil
	}
	s := subjectOf(m)
	if s.kind == catalog.Resources {
		name, _, err := v.splitURI(s.name)
		return name, err
	}
	name, _, ok := catalog.SplitName(s.name)
	if !ok || ident.CheckName(name) != nil {
		return "", s.unknown("names here have the form <host>_<name>")
	}
	return name, nil
}

// splitURI returns the host of a resource, and the URI that it has there.
func (v *View) splitURI(known string) (name, uri string, err error) {
	name, uri, ok := v.Host, known, known != ""
	if v.shared() {
		name, uri, ok = catalog.SplitURI(known)
	}
	if !ok || ident.CheckName(name) != nil {
		return "", "", subject{kind: catalog.Resources, name: known}.unknown("URIs here have the form mcpbridge://<host>/<uri>")
	}
	return name, uri, nil
}

// inward puts a request into the terms of its host.
func (x *Exchange) inward(m *wire.Message) (*wire.Message, error) {
	m = m.Copy()
	m.Meta = x.view.inwardMeta(x.host, m.Meta)
	if id := m.Meta.Get(wire.MetaTask, "taskId").Text(); id != "" && !x.host.OwnsTask(x.ctx, x.caller, id) {
		return nil, unknownTask(id)
	}
	if m.Method == wire.MethodCallTool && x.crosses() {
		m.Body = m.Body.Without("task")
	}
	s := subjectOf(m)
	if !x.view.shared() {
		if s.kind == catalog.Tools && x.CheckHeaders != nil {
			return m, x.checkHeaders(x.host.List(x.ctx, s.kind).Find(s.name))
		}
		return m, nil
	}
	_, name, _ := catalog.SplitURI(s.name)
	if s.kind != catalog.Resources {
		list := x.host.List(x.ctx, s.kind)
		entry := list.FindShared(s.name)
		if entry == nil {
			return nil, s.unknown(x.whyUnlisted(list, s.name))
		}
		if err := x.checkHeaders(entry); err != nil {
			return nil, err
		}
		name = entry.Name
	}
	m.Body = m.Body.Edit(func(wire.Raw) wire.Raw { return wire.String(name) }, s.path...)
	return m, nil
}

func (x *Exchange) whyUnlisted(list *catalog.List, name string) string {
	i := slices.IndexFunc(list.Withheld, func(w catalog.Withheld) bool {
		return catalog.Namespace(x.host.Name, w.Name, x.relay.config.NameLength) == name
	})
	if i >= 0 {
		return "it is withheld because " + list.Withheld[i].Reason
	}
	return x.host.String() + " does not list it"
}

func (x *Exchange) checkHeaders(tool *catalog.Entry) error {
	if tool == nil || x.CheckHeaders == nil {
		return nil
	}
	return x.CheckHeaders(tool.Headers)
}
