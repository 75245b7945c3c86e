package hostconn

import (
	"github.com/mcpbridge/mcpbridge/internal/protocol/membudget"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// recordOverhead is about what a queued message, or the record of a caller, task or list entry, costs beyond its text.
const recordOverhead = 512

// AgentHolder returns who is charged for the memory of an agent: its MCP session within its credential.
// The session is empty for an agent that has none.
func (c *Config) AgentHolder(principal, session string) *membudget.Holder {
	holder := c.Memory.Within("agents").Within(principal)
	if session == "" {
		return holder
	}
	return holder.Within(session)
}

// HostHolder returns who is charged for the memory of the hosts of one name.
func (c *Config) HostHolder(name string) *membudget.Holder {
	return c.Memory.Within("hosts").Within(name)
}

// closeForMemory ends the socket of a host that holds the most when the node's memory runs out. It may dial again.
func (h *Local) closeForMemory() { h.Close(wire.CloseTryLater, h.holder.Dropped("this host's socket")) }

// size is about how many bytes are kept alive by remembering a caller.
func (c *Caller) size() int {
	size := recordOverhead + len(c.Party) + len(c.Location) + len(c.LogLevel) + len(c.Info)
	for _, member := range c.Capabilities {
		size += len(member.Key) + len(member.Value)
	}
	return size
}

func (e Delivery) size() int { return recordOverhead + e.Message.Footprint() }
