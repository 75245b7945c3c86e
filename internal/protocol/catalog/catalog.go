// Package catalog holds the lists of what a host offers: tools, prompts, resources, resource templates
// and event types. It gives each entry its name on the shared endpoint, /mcp, and withholds entries
// that would break an agent.
//
// Begin at [Source.Read], which fetches a [List]. names.go has the rules for shared names.
package catalog

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"

	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// Limits on one list of one host. Entries past a limit are withheld.
const (
	MaxEntries = 10_000
	MaxBytes   = 32 << 20
	MaxPages   = 1000
)

// Kind is one kind of list.
type Kind struct {
	Method     string // the method that lists it
	Field      string // the field of the result that holds the entries
	Key        string // the field that identifies an entry
	Capability string // the capability under which a server announces it
}

// The kinds of list.
var (
	Tools     = Kind{wire.MethodListTools, "tools", "name", "tools"}
	Prompts   = Kind{"prompts/list", "prompts", "name", "prompts"}
	Resources = Kind{"resources/list", "resources", "uri", "resources"}
	Templates = Kind{"resources/templates/list", "resourceTemplates", "uriTemplate", "resources"}

	Kinds = []Kind{Tools, Prompts, Resources, Templates}
	// Capabilities are the names under which lists are announced and their changes notified.
	Capabilities = []string{"tools", "prompts", "resources"}
)

// ListedBy returns the kind that method lists.
func ListedBy(method string) (Kind, bool) {
	i := slices.IndexFunc(AllKinds, func(k Kind) bool { return k.Method == method })
	if i < 0 {
		return Kind{}, false
	}
	return AllKinds[i], true
}

// ChangeMethod is the notification that announces a change in the lists of a capability.
func ChangeMethod(capability string) string { return "notifications/" + capability + "/list_changed" }

// Entry is one item of a list.
type Entry struct {
	Name       string     // the name or URI that the host gave it
	SharedName string     // its name or URI on the shared endpoint
	Raw        wire.Raw   // as the host sent it
	Shared     wire.Raw   // as the shared endpoint lists it
	Headers    []Header   // the arguments that HTTP agents repeat in headers
	Event      *EventType // set only for an event type

	// ForModel and ForApps say who may call a tool: the model, and the MCP Apps of its host.
	ForModel, ForApps bool
}

// Withheld is an entry that agents do not get, and why.
type Withheld struct {
	Name   string
	Reason string
}

// List is one kind of list of one host. It does not change once read.
type List struct {
	Entries  []*Entry
	Withheld []Withheld
	Cost     Cost // of the entries on the shared endpoint; set only for tools

	byName, byShared map[string]*Entry
	search           lazyIndex
}

// Find returns the entry that the host calls name, or nil.
func (l *List) Find(name string) *Entry { return l.byName[name] }

// FindShared returns the entry that the shared endpoint calls name, or nil.
func (l *List) FindShared(name string) *Entry { return l.byShared[name] }

// Equal reports whether agents would see no difference.
func (l *List) Equal(other *List) bool {
	return slices.EqualFunc(l.Entries, other.Entries, func(a, b *Entry) bool { return slices.Equal(a.Raw, b.Raw) })
}

// Source is a host whose lists can be read.
type Source struct {
	Name       string
	NameLength int // the longest shared name of a tool or a prompt
	Call       func(ctx context.Context, method string, params wire.Object) (*wire.Message, error)
	// CompileSchema is needed for [Events], and is schema.Checker. This package does not import that, since the
	// validator takes time and memory as soon as a program starts, and bridge-client has no use for it.
	CompileSchema func(wire.Raw) (func(wire.Raw) error, error)
}

// Read fetches a list, page by page.
func (s Source) Read(ctx context.Context, kind Kind) (*List, error) {
	list := &List{byName: map[string]*Entry{}, byShared: map[string]*Entry{}}
	var params wire.Object
	var first wire.Raw
	count, size := 0, 0
	followed := map[[sha256.Size]byte]bool{} // The cursors so far. One that comes again would lead in a circle.
	for range MaxPages {
		page, err := s.Call(ctx, kind.Method, params)
		// The empty string is a cursor like any other, but some servers mean the end by it.
		// Those answer it with an error, or with their first page again.
		afterEmptyCursor := string(params.Get("cursor")) == `""`
		switch {
		case afterEmptyCursor && page != nil && (page.Error != nil || slices.Equal(page.Body.Get(kind.Field), first)):
			return list, nil
		case err != nil:
			return nil, err
		case params == nil:
			first = page.Body.Get(kind.Field)
		}
		for _, raw := range page.Body.Get(kind.Field).Items() {
			count++
			size += len(raw)
			if count > MaxEntries || size > MaxBytes {
				list.withhold("", fmt.Sprintf("the list is cut at the limit of %d entries or %d MiB", MaxEntries, MaxBytes>>20))
				return list, nil
			}
			s.add(list, kind, raw)
		}
		cursor := page.Body.Get("nextCursor")
		key := sha256.Sum256([]byte(cursor.Text()))
		if !cursor.IsString() || followed[key] {
			return list, nil
		}
		followed[key] = true
		params = wire.Object{{Key: "cursor", Value: cursor}}
	}
	list.withhold("", fmt.Sprintf("the list is cut at the limit of %d pages", MaxPages))
	return list, nil
}

func (l *List) withhold(name, reason string) { l.Withheld = append(l.Withheld, Withheld{name, reason}) }

// add checks an entry, and puts it into the list under both of its names or withholds it.
func (s Source) add(list *List, kind Kind, raw wire.Raw) {
	e := &Entry{Name: raw.Get(kind.Key).Text(), Raw: raw}
	err := Check(kind, raw)
	if err == nil && kind == Events {
		e.Event, err = s.readEventType(raw.Object())
	}
	switch {
	case err != nil:
		list.withhold(e.Name, err.Error())
		return
	case kind == Events:
		raw = completeEventType(raw.Object()).Raw()
		e.Raw, e.SharedName, e.Headers = raw, EventName(s.Name, e.Name), Headers(raw)
	case kind.Key == "name":
		e.SharedName = Namespace(s.Name, e.Name, s.NameLength)
	default:
		e.SharedName = NamespaceURI(s.Name, e.Name)
	}
	if list.byShared[e.SharedName] != nil {
		list.withhold(e.Name, "an earlier entry has the name "+e.SharedName)
		return
	}
	shared := withoutNulls(raw.Object()).WithText(kind.Key, e.SharedName)
	if kind == Tools {
		e.Headers = Headers(raw)
		e.ForModel, e.ForApps = visibility(raw)
		shared = shared.Edit(spellOutBooleans, "inputSchema", "properties").Edit(spellOutBooleans, "outputSchema", "properties")
		if meta := shared.Get("_meta"); meta != nil {
			shared = shared.With("_meta", NamespaceAppLinks(s.Name, meta.Object()).Raw())
		}
	}
	e.Shared = shared.Raw()
	if kind == Tools {
		list.Cost.Add(e.Shared)
	}
	list.Entries = append(list.Entries, e)
	list.byName[e.Name], list.byShared[e.SharedName] = e, e
}

// withoutNulls and spellOutBooleans change no meaning. The TypeScript SDK 1.x refuses a whole list
// for one null field or one boolean property schema, which on the shared endpoint would cost an
// agent the tools of every host.
func withoutNulls(entry wire.Object) wire.Object {
	return entry.Drop(func(m wire.Member) bool { return !m.Value.Exists() && fieldTypes[m.Key] != nil })
}

// spellOutBooleans replaces the property schemas true and false with objects that mean the same.
func spellOutBooleans(properties wire.Raw) wire.Raw {
	members := properties.Object()
	for i, m := range members {
		if m.Value.IsTrue() {
			members[i].Value = wire.Empty
		} else if m.Value.IsBool() {
			members[i].Value = wire.Raw(`{"not":{}}`)
		}
	}
	return members.Raw()
}
