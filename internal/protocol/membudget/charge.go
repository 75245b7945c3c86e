package membudget

import (
	"strings"

	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// Holder names whom memory is held for. Holders nest, as a session does within a credential within a
// tenant, and the limit looks for the largest at each level. A holder is only a name: it needs no
// closing, and two with the same path are the same. The methods of a nil one return nil.
type Holder struct {
	limit  *Limit
	parent *Holder
	name   string
}

// Holder returns a holder of the top level.
func (l *Limit) Holder(name string) *Holder {
	if l == nil {
		return nil
	}
	return &Holder{limit: l, name: name}
}

// Within returns a holder that is a part of h. The name is logged, so it must be no secret.
func (h *Holder) Within(name string) *Holder {
	if h == nil {
		return nil
	}
	return &Holder{limit: h.limit, parent: h, name: name}
}

// String returns the holder's path.
func (h *Holder) String() string {
	if h == nil {
		return ""
	}
	return strings.TrimPrefix(h.parent.String()+"/"+h.name, "/")
}

// Limit returns the limit that the holder counts toward.
func (h *Holder) Limit() *Limit {
	if h == nil {
		return nil
	}
	return h.limit
}

// Dropped returns the error for a charge of this holder that was dropped. What names the thing that went, such as "this call".
func (h *Holder) Dropped(what string) *wire.Error {
	err := h.limit.Refusal()
	err.Message += "; the largest holder gives up " + what
	return err
}

// Charge is the bytes that one thing holds. It is safe for concurrent use, under any lock. The
// methods of a nil one do nothing.
type Charge struct {
	limit *Limit
	drop  func()

	// Guarded by Limit.mu.
	holder   *Holder
	bytes    int64
	counted  int64  // what its ledger has for it
	order    uint64 // of two that are counted, the older has the lower
	leaf     *tally // set if it is ranked
	index    int    // otherwise, its place among the unranked
	spare    bool
	dropping bool // drop is running
	released bool
}

// Charge opens a charge of no bytes. If the limit drops it, its size becomes zero and drop is called on
// a goroutine of its own. That must let go of the bytes, and tell whoever loses by it.
func (h *Holder) Charge(drop func()) *Charge {
	if h == nil {
		return nil
	}
	return &Charge{limit: h.limit, holder: h, drop: drop}
}

// Spare is Charge for what is only kept in case it is asked for again. Such charges are dropped
// before all others, the oldest of the largest holder first.
func (h *Holder) Spare(drop func()) *Charge {
	c := h.Charge(drop)
	if c != nil {
		c.spare = true
	}
	return c
}

// Set says how many bytes are held now. A charge of none costs nothing, and need not be released.
func (c *Charge) Set(bytes int) { c.change(func() { c.bytes = int64(bytes) }) }

// Add changes the size by a number of bytes, which may be negative.
func (c *Charge) Add(bytes int) { c.change(func() { c.bytes = max(0, c.bytes+int64(bytes)) }) }

// Release ends the charge. Later changes have no effect.
func (c *Charge) Release() { c.change(func() { c.released = true }) }

// move gives the charge to another holder, or with nil to the same one, and makes it spare or not.
func (c *Charge) move(to *Holder, spare bool) {
	c.change(func() {
		c.uncountLocked()
		c.spare = spare
		if to != nil {
			c.holder = to
		}
	})
}

func (c *Charge) change(change func()) {
	if c == nil {
		return
	}
	l := c.limit
	l.mu.Lock()
	defer l.mu.Unlock()
	change()
	if c.bytes == 0 || c.dropping || c.released {
		c.uncountLocked()
		return
	}
	if c.counted == 0 {
		l.lastCharge++
		c.order = l.lastCharge
	}
	c.ledgerLocked().count(c, c.bytes)
	l.enforceLocked()
}

func (c *Charge) ledgerLocked() *ledger {
	if c.spare {
		return &c.limit.spare
	}
	return &c.limit.needed
}

func (c *Charge) uncountLocked() { c.ledgerLocked().count(c, 0) }

// dropLocked takes the bytes off the books at once, so that nobody else pays for them while they are being freed.
func (c *Charge) dropLocked() {
	holder, bytes, spare := c.holder, c.bytes, c.spare
	c.uncountLocked()
	c.bytes, c.dropping = 0, true
	go func() {
		if !spare && c.limit.OnDrop != nil {
			c.limit.OnDrop(holder, bytes)
		}
		c.drop()
		c.change(func() { c.dropping = false })
	}()
}
