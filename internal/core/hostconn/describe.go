package hostconn

import "github.com/mcpbridge/mcpbridge/internal/core/activity"

// Describe returns the host as the console shows it in the detail of a call.
func (a *Attached) Describe() activity.Instance {
	instance := activity.Instance{ID: a.Instance, Title: a.Title, Location: a.Location}
	if remote, ok := a.Conn.(interface{ Node() string }); ok {
		instance.Node = remote.Node()
	}
	return instance
}
