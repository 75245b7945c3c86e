package node

import (
	"time"

	"golang.org/x/time/rate"

	"github.com/mcpbridge/mcpbridge/internal/core/quota"
	"github.com/mcpbridge/mcpbridge/internal/protocol/membudget"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// limitMemory connects the node's memory limit to its meter, its metrics and its log.
func (n *Node) limitMemory() {
	limit := n.Host.Budget.Limit
	if limit == nil {
		return
	}
	n.meter.LimitMemory(limit)
	n.Metrics.Gauge("memory_limit_bytes", "The memory limit of this node.", limit.Bytes)
	n.Metrics.Gauge("memory_held_bytes", "What peers hold of it, which may be three quarters.", limit.Held)
	warning := rate.Sometimes{Interval: 10 * time.Second}
	limit.OnDrop = func(holder *membudget.Holder, bytes int64) {
		n.Metrics.Refusals.WithLabelValues(quota.MemoryLimit).Inc()
		warning.Do(func() {
			n.Log.Warn("the memory limit is reached, so the largest holder gives way", "holder", wire.Quote(holder.String()), "bytes", bytes)
		})
	}
}
