package eventlog

import (
	"cmp"
	"context"
	"crypto/rand"
	"sync"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/base/syncx"
	"github.com/mcpbridge/mcpbridge/internal/core/store"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

const (
	// MaxSentData is the largest data of a sent event, in bytes. Its ID and time need room too.
	MaxSentData = wire.MaxEvent - 1024
	// MaxKey is the longest idempotency key, in bytes.
	MaxKey = 200
	// SendRate is how many events of one type may be sent in a second. That many may come at once.
	SendRate = 1000

	// maxStall is how far apart two proofs may be. A process that took longer was suspended, or its store hung.
	maxStall = 2 * proofInterval
	// proofPause is the least time between two proofs that readers ask for.
	proofPause = 100 * time.Millisecond
)

// GapUnavailable is the cause of a gap in which the bridge could not accept the events that senders post.
const GapUnavailable = "unavailable"

// Inbox takes the events that senders post, which no host serves. It is safe for concurrent use.
//
// Each type has one source, which the inbox keeps running; a reader's arguments only filter it. The bridge stamps these
// events itself, so a source is complete for as long as the bridge could accept them. The inbox proves that by writing to
// the store every few seconds, and records a gap for any time that it cannot vouch for. senttypes.go keeps the types, and
// retraction.go records the gaps of other nodes.
type Inbox struct {
	hub   *Hub
	asked chan struct{} // a proof is wanted now

	// gate is held for reading from the stamping of an event to its commit. It is held for writing by a proof, which
	// thus never passes an event on its way in, and by a change of the types.
	gate sync.RWMutex
	// These change only while gate is held for writing.
	proven  time.Time // the stored proof, as the inbox last wrote it or answered it with gaps
	checked time.Time // when the stored proof was last compared with that

	mu     sync.Mutex
	byName map[senderName]map[string]*sentType // and then by the type's whole name; changed only under gate too
}

// Posting is an event that a sender posts. It crosses between nodes, as does [Receipt].
type Posting struct {
	Type    TypeName `json:"Type"`
	Data    wire.Raw `json:"Data"`    // an object of at most MaxSentData
	Key     string   `json:"Key"`     // its ID, or empty for a new one
	Session string   `json:"Session"` // the key of the only session that gets it, or empty
}

// Receipt says that an event is in the log.
type Receipt struct {
	EventID   string    `json:"eventId"`
	Timestamp time.Time `json:"timestamp"`
	// Duplicate is set if an earlier request with the same key put it there.
	Duplicate bool `json:"duplicate"`
}

func nowInMillis() time.Time { return time.Now().UTC().Truncate(time.Millisecond) }

// Post returns once the event is committed. It makes the event's type if there is none.
func (in *Inbox) Post(ctx context.Context, p Posting) (*Receipt, error) {
	if err := in.hub.enter(); err != nil {
		return nil, err
	}
	defer in.hub.users.Done()
	if err := in.checkRetractionIfDue(); err != nil {
		return nil, err
	}
	in.gate.RLock()
	if t := in.find(p.Type); t != nil && !t.needsGap(nowInMillis()) {
		defer in.gate.RUnlock()
		return t.postLocked(p)
	}
	in.gate.RUnlock()

	in.gate.Lock()
	defer in.gate.Unlock()
	t, err := in.find(p.Type), error(nil)
	if t == nil {
		t, err = in.makeLocked(ctx, p.Type, wire.Empty)
	} else {
		err = t.recordGapLocked(nowInMillis())
	}
	if err != nil {
		return nil, err
	}
	return t.postLocked(p)
}

// postLocked checks, stamps and commits an event. Inbox.gate is held.
func (t *sentType) postLocked(p Posting) (*Receipt, error) {
	s := t.source
	if err := t.entry.Event.Payload.Check(p.Data); err != nil {
		return nil, wire.Errorf(wire.CodeInvalidParams, wire.ReasonBadEvent,
			"the event does not fit the payloadSchema of %s: %v", wire.Quote(t.Name), err)
	}
	if err := t.takeTurn(); err != nil {
		t.interrupted.Store(true)
		return nil, err
	}
	receipt := &Receipt{EventID: cmp.Or(p.Key, rand.Text())}
	err := s.append(func() ([]store.Entry, error) {
		receipt.Timestamp = nowInMillis() // taken here, so that times rise with positions
		body := wire.Object{}.WithText("eventId", receipt.EventID).With("timestamp", wire.Marshal(receipt.Timestamp)).With("data", p.Data)
		e := store.Entry{Received: receipt.Timestamp, EventID: receipt.EventID, Session: p.Session, Body: body.Raw()}
		added, err := s.hub.store.Append(s.id, s.progress, []store.Entry{e})
		receipt.Duplicate = len(added) == 0
		return added, err
	})
	if err != nil {
		t.interrupted.Store(true)
		return nil, s.hub.storageError(err)
	}
	if receipt.Duplicate {
		return t.firstReceipt(p)
	}
	return receipt, nil
}

// takeTurn counts an event against the rates of its type and its tenant.
func (t *sentType) takeTurn() error {
	if !t.rate.Allow() {
		return wire.Errorf(
			wire.CodeBridge,
			wire.ReasonRateLimited,
			"%s has reached the limit of %d events a second",
			wire.Quote(t.Name),
			SendRate,
		)
	}
	return t.source.hub.config.Meter.Requests.Take()
}

// firstReceipt answers a posting whose key is in the log already. Another event under that key is refused, since it
// would otherwise be lost.
func (t *sentType) firstReceipt(p Posting) (*Receipt, error) {
	h := t.source.hub
	first, err := h.store.Event(t.source.id, p.Key)
	switch {
	case err != nil:
		return nil, h.storageError(err)
	case first == nil: // retention has just taken it, so a retry will be stored
		return nil, ErrStorage
	case first.Session != p.Session || !wire.SameJSON(p.Data, wire.Raw(first.Body).Get("data")):
		return nil, wire.Errorf(wire.CodeInvalidRequest, wire.ReasonKeyReused,
			"another event of %s was sent with this Idempotency-Key", wire.Quote(t.Name))
	}
	return &Receipt{EventID: p.Key, Timestamp: Timestamp(*first), Duplicate: true}, nil
}

// needsGap reports whether events may have been turned away since the last proof.
func (t *sentType) needsGap(now time.Time) bool {
	return t.interrupted.Load() || now.Sub(t.source.state().covered) > maxStall
}

// recordGapLocked commits a gap from the last proof until now, if one is needed. Inbox.gate is held for writing.
func (t *sentType) recordGapLocked(now time.Time) error {
	if !t.needsGap(now) {
		return nil
	}
	return t.commitUnavailableLocked(t.source.state().covered, now)
}

// commitUnavailableLocked commits a gap, which must begin no later than the last proof. Inbox.gate is held for writing.
func (t *sentType) commitUnavailableLocked(from, now time.Time) error {
	if err := t.source.commitGap(GapUnavailable, from, now); err != nil {
		return err
	}
	t.interrupted.Store(false)
	return nil
}

// commitGap commits a gap of a sent type's source, which is then covered until now.
func (s *source) commitGap(cause string, from, now time.Time) error {
	gap := &store.Gap{Cause: cause, From: from, To: now}
	return s.commit(store.Progress{Covered: now}, []store.Entry{{Received: now, Gap: gap}})
}

// keepProving proves the sources at each proofInterval, and when a reader asks. With no types it sets no timer.
func (in *Inbox) keepProving() {
	for {
		var due <-chan time.Time
		if len(in.all()) > 0 {
			due = time.After(proofInterval - proofPause)
		}
		select {
		case <-due:
		case <-in.asked:
		case <-in.hub.ctx.Done():
			return
		}
		in.prove()
		if !syncx.Sleep(in.hub.ctx, proofPause) {
			return
		}
	}
}

// prove covers all sources up to now, if the store takes a write. The hub logs a failure.
func (in *Inbox) prove() {
	in.gate.Lock()
	defer in.gate.Unlock()
	types := in.all()
	if len(types) == 0 || in.checkRetractionLocked() != nil {
		return
	}
	now := nowInMillis()
	for _, t := range types {
		if t.recordGapLocked(now) != nil {
			return // the stored proof is of all types, so it must not pass a gap that is still to be recorded
		}
	}
	marked, err := in.hub.store.MarkAccepting(in.proven, now)
	if err != nil {
		_ = in.interruptAll(err)
		return
	}
	if !marked { // another node has just retracted the last proof
		_ = in.checkRetractionLocked()
		return
	}
	in.proven = now
	for _, t := range types {
		t.source.prove(now)
	}
}

// interruptAll notes that a failure of the store has kept all types from accepting events. It returns the error for senders.
func (in *Inbox) interruptAll(err error) error {
	for _, t := range in.all() {
		t.interrupted.Store(true)
	}
	return in.hub.storageError(err)
}
