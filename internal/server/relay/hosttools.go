package relay

import (
	"github.com/mcpbridge/mcpbridge/internal/core/access"
	"github.com/mcpbridge/mcpbridge/internal/protocol/catalog"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

var hostTools = []*ownTool{listHostsTool, useHostTool}

var listHostsTool = define(ownTool{
	name: "bridge_list_hosts", title: "List hosts", group: groupHosts, annotations: onlyReads,
	description: "List the attached hosts (apps, terminals, tabs) with their tools and instructions. " +
		"The instance with serves:true gets your calls.",
	run: func(x *Exchange, _ wire.Object) (any, error) { return x.listHosts(""), nil },
})

var useHostTool = define(ownTool{
	name: "bridge_use_host", title: "Choose a host", group: groupHosts, annotations: onlyAdds,
	description: "Send your calls for a host name to one instance from bridge_list_hosts. " +
		"If it leaves, calls fail. Omit instance to undo.",
	parameters: []parameter{required(stringParameter("name", "")), stringParameter("instance", "")},
	run:        (*Exchange).useHost,
})

// usableHost is a host as a model is told of it. The sessions that it claims are left out, since
// they belong to other agents.
type usableHost struct {
	Name         string   `json:"name"`
	Instance     string   `json:"instance"`
	Title        string   `json:"title,omitempty"`
	Location     string   `json:"location,omitempty"`
	State        string   `json:"state"`
	Serves       bool     `json:"serves"`
	Pinned       bool     `json:"pinned"`
	Tools        []string `json:"tools"`
	Instructions string   `json:"instructions,omitempty"`
}

// listHosts describes the hosts of one name, or of all names if name is empty.
func (x *Exchange) listHosts(name string) any {
	hosts := []usableHost{}
	for _, status := range x.relay.table.Usable(name, x.query) {
		h, tools := status.Host, []string{}
		for _, tool := range h.List(x.ctx, catalog.Tools).Entries {
			if x.view.showsModel(tool) {
				tools = append(tools, tool.SharedName)
			}
		}
		if len(tools) > 0 || len(x.view.Tools) == 0 && x.view.Scope.Sees(h.Name) {
			hosts = append(hosts, usableHost{
				Name: h.Name, Instance: h.Instance, Title: h.Title, Location: h.Location,
				State: status.State(), Serves: status.Serves, Pinned: status.Pinned,
				Tools: tools, Instructions: instructionsOf(h),
			})
		}
	}
	return map[string]any{"hosts": hosts}
}

func (x *Exchange) useHost(arguments wire.Object) (any, error) {
	name := arguments.Get("name").Text()
	if !x.view.Scope.Sees(name) {
		return nil, access.Forbidden("host", name)
	}
	if err := x.relay.table.Pin(x.ctx, name, arguments.Get("instance").Text(), x.query); err != nil {
		return nil, err
	}
	return x.listHosts(name), nil
}
