package conversation

import (
	"cmp"
	"slices"
	"time"
)

// Live returns the conversations that are going on, the most recently active first. The records may be of several nodes.
func Live(records []Record) []Record {
	merged := merge(records)
	carriers := map[Key]bool{} // the connections in which other sessions were named
	for _, r := range merged {
		carriers[Key{r.Principal, r.Connection}] = true
	}
	var live []Record
	for key, r := range merged {
		// Codex names its conversation only in calls. Its process is not a second conversation.
		onlyCarries := carriers[key] && r.LastCall.IsZero()
		if !onlyCarries && isLive(r, merged[Key{r.Principal, r.Connection}]) {
			live = append(live, r)
		}
	}
	slices.SortFunc(live, func(a, b Record) int {
		return cmp.Or(b.LastSeen.Compare(a.LastSeen), cmp.Compare(a.Session, b.Session), cmp.Compare(a.Principal, b.Principal))
	})
	return live
}

func isLive(r, connection Record) bool {
	if r.Streams > 0 || connection.Streams > 0 {
		return true
	}
	return time.Since(r.LastSeen) < Idle && r.LastSeen.After(r.Closed) && r.LastSeen.After(connection.Closed)
}

// merge joins the records that different nodes have of one session.
func merge(records []Record) map[Key]Record {
	merged := map[Key]Record{}
	for _, r := range records {
		other := merged[r.Key]
		if other.LastSeen.After(r.LastSeen) {
			r, other = other, r
		}
		if other.LastCall.After(r.LastCall) {
			r.LastCall, r.LastTool = other.LastCall, other.LastTool
		}
		if other.Closed.After(r.Closed) {
			r.Closed = other.Closed
		}
		r.Streams += other.Streams
		r.Calls += other.Calls
		merged[r.Key] = r
	}
	return merged
}
