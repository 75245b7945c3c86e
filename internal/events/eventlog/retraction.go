package eventlog

import "time"

// A node that could not pass an event on to the inbox retracts the tenant's stored proof, which takes no lease. The inbox
// looks for that before each proof, and gives every type a gap: that node could have accepted none of them.

// retractionInterval is how long events are taken without a look for a retraction. To a pattern an event is a proof too.
const retractionInterval = time.Second

// checkRetractionIfDue is [Inbox.checkRetractionLocked], unless that was done within retractionInterval.
func (in *Inbox) checkRetractionIfDue() error {
	isDue := func() bool { return time.Since(in.checked) > retractionInterval }
	in.gate.RLock()
	due := isDue()
	in.gate.RUnlock()
	if !due {
		return nil
	}
	in.gate.Lock()
	defer in.gate.Unlock()
	if !isDue() { // another event was first
		return nil
	}
	return in.checkRetractionLocked()
}

// checkRetractionLocked records a gap for each type if the stored proof is not the one that the inbox knows.
// Inbox.gate is held for writing.
func (in *Inbox) checkRetractionLocked() error {
	stored, err := in.hub.store.AcceptingUntil()
	if err != nil {
		return in.interruptAll(err)
	}
	if !stored.Equal(in.proven) {
		now := nowInMillis()
		for _, t := range in.all() {
			if err := t.commitUnavailableLocked(t.gapStart(stored), now); err != nil {
				return err
			}
		}
	}
	in.proven, in.checked = stored, time.Now()
	return nil
}

// gapStart returns where the type's gap begins, if the stored proof holds only up to a time.
func (t *sentType) gapStart(proven time.Time) time.Time {
	if proven.Before(t.Created) { // its log has a gap for the time before it was made
		proven = t.Created
	}
	if covered := t.source.state().covered; covered.Before(proven) {
		return covered
	}
	return proven
}
