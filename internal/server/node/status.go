package node

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/cluster/peers"
	"github.com/mcpbridge/mcpbridge/internal/core/access"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

const (
	statusService = "status"
	// statusWait is how long other nodes have to give their status.
	statusWait = 2 * time.Second
	// MaxStatusTenants is how many tenants a status lists, for each node and for the event log.
	MaxStatusTenants = 200
)

// Status is what the operator is shown of one node.
type Status struct {
	ID      string `json:"id"`
	Version string `json:"version"`
	// Problem says why the node should get no new work, or that it did not answer.
	Problem  string    `json:"problem,omitempty"`
	Warnings []Warning `json:"warnings"`
	// Tenants are those nearest to a limit. TotalTenants counts all that are in use on the node.
	Tenants      []TenantUse `json:"tenants"`
	TotalTenants int         `json:"totalTenants"`
}

// Use is how much of one limit is taken.
type Use struct {
	Used  int64 `json:"used"`
	Limit int64 `json:"limit"`
}

func (u Use) share() float64 { return float64(u.Used) / float64(u.Limit) }

// TenantUse is what a tenant takes of one node.
type TenantUse struct {
	Name          string `json:"name"`
	Sockets       Use    `json:"sockets"`
	Sessions      Use    `json:"sessions"`
	Calls         Use    `json:"calls"`
	Subscriptions Use    `json:"subscriptions"`
	// These are limits. The rates themselves are not measured.
	RequestRate int `json:"requestRate"`
	AttachRate  int `json:"attachRate"`
}

func (t TenantUse) fullest() float64 {
	return max(t.Sockets.share(), t.Sessions.share(), t.Calls.share(), t.Subscriptions.share())
}

// StoredUse is what a tenant takes of the event log, in bytes.
type StoredUse struct {
	Name string `json:"name"`
	Use
}

// Statuses returns the status of this node, and then that of each other node that it can reach.
func (n *Node) Statuses(ctx context.Context) []Status {
	own := []Status{n.status()}
	if n.cluster == nil {
		return own
	}
	ctx, cancel := context.WithTimeout(ctx, statusWait)
	defer cancel()
	nodes := slices.Sorted(slices.Values(n.cluster.mesh.Peers(true)))
	others := make([]Status, len(nodes))
	var asking sync.WaitGroup
	for i, node := range nodes {
		asking.Go(func() {
			if _, err := n.cluster.mesh.Ask(ctx, node, statusService, access.DefaultTenant, nil, nil, &others[i]); err != nil {
				const problem = "it did not answer; it may be busy, or of an older version"
				others[i] = Status{ID: node, Problem: problem, Warnings: []Warning{}, Tenants: []TenantUse{}}
			}
		})
	}
	asking.Wait()
	return append(own, others...)
}

func (n *Node) serveStatus(s *peers.Stream) {
	if _, err := s.Receive(s.Context(), nil); err == nil {
		_ = s.Finish(s.Context(), n.status(), nil) // If this fails, the node that asked says so.
	}
}

func (n *Node) status() Status {
	status := Status{ID: n.ID, Version: wire.Implementation.Get("version").Text(), Warnings: n.Warnings()}
	if err := n.Healthy(); err != nil {
		status.Problem = err.Error()
	}
	n.mu.Lock()
	uses := make([]TenantUse, 0, len(n.tenants))
	for _, t := range n.tenants {
		uses = append(uses, t.use())
	}
	n.mu.Unlock()
	slices.SortFunc(uses, func(a, b TenantUse) int {
		return cmp.Or(cmp.Compare(b.fullest(), a.fullest()), cmp.Compare(a.Name, b.Name))
	})
	status.Tenants, status.TotalTenants = uses[:min(len(uses), MaxStatusTenants)], len(uses)
	return status
}

func (t *Tenant) use() TenantUse {
	limits := t.node.TenantLimits[t.Name].Or(t.node.Limits)
	return TenantUse{
		Name:          t.Name,
		Sockets:       Use{t.meter.Sockets.Used(), int64(limits.Sockets)},
		Sessions:      Use{t.meter.Sessions.Used(), int64(limits.Sessions)},
		Calls:         Use{t.meter.Calls.Used(), int64(limits.Calls)},
		Subscriptions: Use{t.meter.Subscriptions.Used(), int64(limits.Subscriptions)},
		RequestRate:   limits.RequestRate,
		AttachRate:    limits.AttachRate,
	}
}

// Stored returns the tenants that have the most in the event log, which all nodes share.
func (n *Node) Stored() ([]StoredUse, error) {
	sizes, err := n.DB.Tenant(access.DefaultTenant).LargestTenants(MaxStatusTenants)
	if err != nil {
		return nil, err
	}
	uses := []StoredUse{}
	for _, size := range sizes {
		name := cmp.Or(size.Tenant, access.DefaultTenant)
		uses = append(uses, StoredUse{name, Use{size.Bytes, n.TenantLimits[name].Or(n.Limits).StoredBytes}})
	}
	return uses, nil
}
