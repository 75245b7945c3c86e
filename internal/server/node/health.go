package node

import (
	"context"
	"errors"

	"github.com/mcpbridge/mcpbridge/internal/cluster/peers"
	"github.com/mcpbridge/mcpbridge/internal/core/store"
	"github.com/mcpbridge/mcpbridge/internal/events/service"
)

// databaseService tells another node whether this one can reach the database.
const databaseService = "database"

var errCutOff = errors.New("this node cannot reach the database, though others can")

// A Warning is something that the operator should put right, though the bridge goes on serving. Anyone who can reach
// /readyz may read it, so it names no path and no address.
type Warning struct {
	Code    string `json:"code"`
	Message string `json:"message"`
}

// These are the codes of warnings.
const (
	warnMemoryOnly          = "memory_only"
	warnDiskFull            = "disk_full"
	warnLogDamaged          = "log_damaged"
	warnDatabaseUnreachable = "database_unreachable"
)

// Warnings returns what is wrong with the node's storage just now. The result is never nil.
func (n *Node) Warnings() []Warning {
	warnings := []Warning{}
	add := func(code, message string) { warnings = append(warnings, Warning{code, message}) }
	disk := n.DB.Condition()
	const inMemory = "Events, patterns, new tokens and pairings are kept in memory only, and end with this process. "
	if errors.Is(disk.StandsInFor, store.ErrLocked) {
		add(warnMemoryOnly, inMemory+"Another bridge is using the same data directory: stop it and restart this one, "+
			"or give each a --data of its own.")
	} else if disk.StandsInFor != nil {
		add(warnMemoryOnly, inMemory+"The event log could not be opened, and the bridge's log says why. Put that right and restart.")
	}
	if disk.Full {
		add(warnDiskFull, "The disk of the data directory has refused a write within the last minute, so events may have to wait. "+
			"Free some room, or restart with a lower --max-stored-bytes.")
	}
	if disk.Damaged {
		add(warnLogDamaged, "The event log is damaged and could not be rebuilt, and the bridge's log says why. "+
			"Put that right, or restore a backup.")
	} else if disk.Rebuilt {
		add(warnLogDamaged, "The event log was damaged, and was rebuilt from what could be read; the bridge's log says what was lost. "+
			"Check the disk, then move the directory "+store.DamagedPrefix+"* out of the data directory to clear this warning.")
	}
	if n.leases != nil && n.leases.Failures() > 0 {
		add(warnDatabaseUnreachable, "This node cannot reach PostgreSQL. Calls go on, and events wait.")
	}
	return warnings
}

// Healthy says why a load balancer should prefer other nodes, if so. An outage of the database itself is no reason,
// since it would take every node out, and each can still serve calls.
func (n *Node) Healthy() error {
	if err := n.Ready(); err != nil {
		return err
	}
	if n.cluster != nil && n.cluster.cutOff.Load() && n.leases.Failures() > 0 {
		return errCutOff
	}
	return nil
}

// compareWithPeers finds out whether this node alone has lost the database. It waits for a second failure, by which
// time the others have noticed an outage too.
func (n *Node) compareWithPeers() {
	n.cluster.cutOff.Store(n.leases.Failures() >= 2 && n.anyPeerHasDatabase())
}

func (n *Node) anyPeerHasDatabase() bool {
	for _, peer := range n.cluster.mesh.Peers(false) {
		ctx, cancel := context.WithTimeout(n.ctx, service.Renewal)
		var reachable bool
		_, err := n.cluster.mesh.Ask(ctx, peer, databaseService, "", nil, nil, &reachable)
		cancel()
		if err == nil && reachable {
			return true
		}
	}
	return false
}

func (n *Node) serveDatabaseQuestion(s *peers.Stream) {
	if _, err := s.Receive(s.Context(), new(any)); err == nil {
		_ = s.Finish(s.Context(), n.leases.Failures() == 0, nil) // if this fails, nobody waits for the answer
	}
}
