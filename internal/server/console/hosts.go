package console

import (
	"time"

	"github.com/mcpbridge/mcpbridge/internal/protocol/catalog"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// How many hosts and conversations a console is shown.
const (
	MaxHosts         = 500
	MaxConversations = 200
)

type hostRow struct {
	Key      string       `json:"key"`
	Name     string       `json:"name"`
	Location string       `json:"location"`
	Instance string       `json:"instance"`
	Title    string       `json:"title"`
	Sessions []string     `json:"sessions"` // null if it has never claimed
	State    string       `json:"state"`
	Protocol string       `json:"protocol"`
	Since    time.Time    `json:"since"`
	Mounted  bool         `json:"mounted"`
	Cost     catalog.Cost `json:"cost"`
	User     string       `json:"user,omitempty"` // the owner of a personal host
	// Browsable says that it has resources or prompts. The console asks for their lists as an agent does.
	Browsable bool `json:"browsable,omitempty"`
}

// toolRow is a tool, or an event type.
type toolRow struct {
	Name  string `json:"name"`
	Event bool   `json:"event,omitempty"`
	// Shared is its name on /mcp.
	Shared     string   `json:"shared,omitempty"`
	Definition wire.Raw `json:"definition,omitempty"`
	Withheld   string   `json:"withheld,omitempty"`
}

// lists is what one host offers.
type lists struct{ tools, events *catalog.List }

// hosts returns the hosts to show, how many there are, and the tools and event types of those with a new list.
func (f *feed) hosts() (rows []hostRow, total int, tools map[string][]toolRow) {
	all, before := f.visibleHosts(f.Table.All()), f.lists
	rows, tools, f.lists = []hostRow{}, map[string][]toolRow{}, map[string]lists{}
	for _, s := range all[:min(len(all), MaxHosts)] {
		h := s.Host
		key := h.Name + "\n" + h.Instance + "\n" + h.Location
		if h.User != "" {
			key += "\n" + h.User
		}
		now := lists{h.Cached(catalog.Tools), h.Cached(catalog.Events)}
		rows = append(rows, hostRow{
			Key: key, Name: h.Name, Location: h.Location, Instance: h.Instance, Title: h.Title, Sessions: s.Sessions,
			State: s.State(), Protocol: h.Server.Revision, Since: s.Since, Mounted: s.Mounted, Cost: now.tools.Cost, User: h.User,
			Browsable: h.Offers(catalog.Resources.Capability) || h.Offers(catalog.Prompts.Capability),
		})
		f.lists[key] = now
		if now != before[key] {
			tools[key] = f.visibleTools(h.Name, append(toolRows(now.tools, false), toolRows(now.events, true)...))
		}
	}
	return rows, len(all), tools
}

func toolRows(list *catalog.List, event bool) []toolRow {
	rows := []toolRow{}
	for _, tool := range list.Entries {
		rows = append(rows, toolRow{Name: tool.Name, Event: event, Shared: tool.SharedName, Definition: tool.Raw})
	}
	for _, tool := range list.Withheld {
		rows = append(rows, toolRow{Name: tool.Name, Event: event, Withheld: tool.Reason})
	}
	return rows
}
