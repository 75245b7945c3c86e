package relay

import (
	"cmp"
	"fmt"
	"slices"
	"sort"
	"strings"
	"unicode/utf8"

	"github.com/mcpbridge/mcpbridge/internal/core/hostconn"
	"github.com/mcpbridge/mcpbridge/internal/protocol/catalog"
	"github.com/mcpbridge/mcpbridge/internal/protocol/toolsearch"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// This file tells the model about the hosts within a fixed size: their instructions in the handshake,
// and what each is for in the description of the search tool.

const (
	// MaxInstructions is the most that the hosts' instructions add to the handshake of /mcp, in bytes of JSON.
	MaxInstructions = 4096
	// maxHostLines keeps the tools of search=1 under 3,000 bytes together. It too is in bytes of JSON.
	maxHostLines = 1800
	maxHostLine  = 200
)

// sharedInstructions returns the instructions of /mcp: the bridge's own, and then those of each host.
func (x *Exchange) sharedInstructions() string {
	text := catalog.SharedInstructions
	if x.view.Search {
		text += " Find them with bridge_search_tools."
	}
	if x.view.Own != OwnNone {
		text += " bridge_list_hosts shows who is attached now, with each host's whole instructions."
	}
	var sections []section
	for _, h := range x.hostsToDescribe() {
		if own := strings.TrimSpace(instructionsOf(h)); own != "" {
			// Each line is quoted, so that no host can write under the name of another.
			own, _ = cutText(own, MaxInstructions)
			quoted := strings.Join(strings.FieldsFunc(own, breaksLine), "\n> ")
			sections = append(sections, section{head: "\n\nHost " + h.Name + " says:\n> ", body: quoted})
		}
	}
	return text + fit(sections, MaxInstructions, MaxInstructions)
}

func breaksLine(r rune) bool { return strings.ContainsRune("\n\r\v\f\u0085\u2028\u2029", r) }

func instructionsOf(h *hostconn.Attached) string {
	return h.Server.Answer.Body.Get("instructions").Text()
}

// searchDefinition returns the definition of the search tool, with a line on what each host is for.
func (x *Exchange) searchDefinition() wire.Raw {
	var lines []section
	for _, h := range x.hostsToDescribe() {
		lines = append(lines, section{head: "\n" + h.Name, body: x.purposeOf(h)})
	}
	hosts := " No host is attached yet."
	if len(lines) > 0 {
		hosts = " Hosts:" + fit(lines, maxHostLines, maxHostLine)
	}
	return searchTool.definition.Object().WithText("description", searchTool.description+hosts).Raw()
}

// purposeOf says what a host is for, from what it says of itself and from the names of its tools.
func (x *Exchange) purposeOf(h *hostconn.Attached) string {
	var parts []string
	if about, _ := toolsearch.FirstSentence(cmp.Or(h.Server.Info.Get("description").Text(), h.Title)); about != "" {
		parts = append(parts, about)
	}
	// The names would give away tools that this caller must not know of.
	list := h.Cached(catalog.Tools)
	if !slices.ContainsFunc(list.Entries, func(tool *catalog.Entry) bool { return !x.view.showsTool(tool) }) {
		if topics := list.SearchIndex().Topics(); len(topics) > 0 {
			parts = append(parts, strings.Join(topics, ", "))
		}
	}
	if first, _ := toolsearch.FirstSentence(instructionsOf(h)); first != "" {
		parts = append(parts, first)
	}
	if len(parts) == 0 {
		return ""
	}
	return ": " + strings.Join(strings.Fields(strings.Join(parts, "; ")), " ")
}

// hostsToDescribe returns one host of each name in view, less those that the filter leaves no tool of.
// It never waits for a host.
func (x *Exchange) hostsToDescribe() []*hostconn.Attached {
	hosts := x.view.visible(x.relay.table.Listed("", x.query))
	hosts = slices.CompactFunc(hosts, func(a, b *hostconn.Attached) bool { return a.Name == b.Name })
	return slices.DeleteFunc(hosts, func(h *hostconn.Attached) bool {
		return len(x.view.Tools) > 0 && !slices.ContainsFunc(h.Cached(catalog.Tools).Entries, x.view.showsModel)
	})
}

// section is a text about one host, whose body may be cut.
type section struct{ head, body string }

// fit joins sections into at most limit bytes of JSON. It cuts all bodies at one length, the greatest
// that fits and at most longest. If not even the heads fit, it counts the hosts that it leaves out.
func fit(sections []section, limit, longest int) string {
	tooLarge := func(text string) bool { return len(wire.String(text)) > limit }
	render := func(count, length int) string {
		var text strings.Builder
		for _, s := range sections[:count] {
			if text.Len() > limit {
				break // It is too large already.
			}
			body, cut := cutText(s.body, length)
			text.WriteString(s.head + body)
			if cut && body != "" {
				text.WriteString("…")
			}
		}
		if count < len(sections) {
			fmt.Fprintf(&text, "\n(and %d more hosts)", len(sections)-count)
		}
		return text.String()
	}
	all := len(sections)
	if tooLarge(render(all, 0)) {
		count := sort.Search(all, func(n int) bool { return tooLarge(render(n+1, 0)) })
		return render(count, 0)
	}
	return render(all, sort.Search(longest, func(n int) bool { return tooLarge(render(all, n+1)) }))
}

// cutText returns at most length bytes of a text, ending between characters, and whether that is less than all.
func cutText(text string, length int) (string, bool) {
	if len(text) <= length {
		return text, false
	}
	for length > 0 && !utf8.RuneStart(text[length]) {
		length--
	}
	return text[:length], true
}
