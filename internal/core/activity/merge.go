package activity

import "slices"

// News is what one node of a cluster tells another's console.
type News struct {
	Calls    []Call
	Refusals []Refusal
}

// News returns this node's own calls that have changed since a revision and its own refusals, and the
// revision to ask with next.
func (l *Log) News(since int64) (News, int64) {
	calls, revision := l.Calls(since)
	return News{
		slices.DeleteFunc(calls, func(c Call) bool { return c.Node != "" }),
		slices.DeleteFunc(l.Refusals(), func(r Refusal) bool { return r.node != "" }),
	}, revision
}

// KeepsArguments reports whether anyone has asked for arguments.
func (l *Log) KeepsArguments() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.watchers > 0
}

// Merge takes another node's news.
func (l *Log) Merge(node string, news News) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, c := range news.Calls {
		l.revision++
		c.Node, c.remoteID, c.revision = node, c.ID, l.revision
		if l.watchers == 0 {
			c.Arguments = ""
		}
		isSameCall := func(old *Call) bool { return old != nil && old.Node == node && old.remoteID == c.remoteID }
		if i := slices.IndexFunc(l.calls[:], isSameCall); i >= 0 {
			c.ID = l.calls[i].ID
		} else {
			l.lastCall++
			c.ID = l.lastCall
		}
		l.calls[c.ID%MaxCalls] = &c
	}
	l.refusals = slices.DeleteFunc(l.refusals, func(r Refusal) bool { return r.node == node })
	for _, r := range news.Refusals {
		r.node = node
		l.refusals = append(l.refusals, r)
	}
	slices.SortStableFunc(l.refusals, func(a, b Refusal) int { return b.Last.Compare(a.Last) })
	l.refusals = l.refusals[:min(len(l.refusals), MaxRefusals)]
}
