package attach

import (
	"context"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/protocol/catalog"
)

// Status is an attached host at one moment.
type Status struct {
	Name     string `json:"name"`
	Location string `json:"location"`
	// Instance is the host's own, or a random one if it gave none.
	Instance string `json:"instance"`
	Title    string `json:"title"`
	// Claims is true if the host serves only its Sessions.
	Claims   bool     `json:"claims"`
	Sessions []string `json:"sessions"`
	// State is "ready", "reloading" or "unresponsive".
	State    string    `json:"state"`
	Protocol string    `json:"protocol"`
	Since    time.Time `json:"since"`
	// Tools are named as the host names them.
	Tools []string `json:"tools"`
	// Withheld gives the reason for each tool that agents do not get.
	Withheld map[string]string `json:"withheld"`
	// User is the owner of a personal host, and empty for a shared one.
	User string `json:"user,omitempty"`
}

// Hosts returns the attached hosts by name, and within a name the newest first. Mounted servers
// are never among them.
func (r *Registry) Hosts() []Status {
	hosts := []Status{}
	t, err := r.visit(context.Background())
	if err != nil {
		return hosts
	}
	defer t.Leave()
	for _, s := range t.Table.All() {
		if s.Mounted {
			continue
		}
		h, list := s.Host, s.Host.Cached(catalog.Tools)
		status := Status{
			Name: h.Name, Location: h.Location, Instance: h.Instance, Title: h.Title, User: h.User,
			Claims: s.Sessions != nil, Sessions: append([]string{}, s.Sessions...),
			State: s.State(), Protocol: h.Server.Revision, Since: s.Since,
			Tools: []string{}, Withheld: map[string]string{},
		}
		for _, tool := range list.Entries {
			status.Tools = append(status.Tools, tool.Name)
		}
		for _, tool := range list.Withheld {
			status.Withheld[tool.Name] = tool.Reason
		}
		hosts = append(hosts, status)
	}
	return hosts
}
