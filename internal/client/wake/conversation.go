package wake

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/base/syncx"
)

// conversation is one that has asked to be woken. The mutex of its service guards it.
type conversation struct {
	service *Service
	id      string
	ctx     context.Context
	stop    context.CancelFunc
	found   chan struct{} // signals that a watch holds something

	watches []*watch
	lastID  int
	wakes   []time.Time // those of the last hour, the oldest first
	problem error       // why the last wake was not delivered
}

// run wakes the conversation whenever its watches have found something, until it ends.
func (c *conversation) run(courier courier) {
	var backoff syncx.Backoff
	for {
		select {
		case <-c.found:
		case <-c.ctx.Done():
			return
		}
		c.service.mu.Lock()
		pause := c.pauseLocked()
		c.service.mu.Unlock()
		if !syncx.Sleep(c.ctx, max(Gather, pause)) {
			return
		}
		var taken map[*watch]findings
		err := courier.deliver(c.ctx, func() (text string) {
			text, taken = c.take()
			return text
		})
		c.settle(taken, err)
		courier.release()
		if err == nil {
			backoff = syncx.Backoff{}
		} else if c.ctx.Err() == nil {
			c.service.Log.Warn("the agent could not be woken; this is tried again", "cause", err)
			backoff.Wait(c.ctx, 0)
		}
	}
}

func (c *conversation) hasWatches() bool {
	c.service.mu.Lock()
	defer c.service.mu.Unlock()
	return len(c.watches) > 0
}

// pauseLocked returns how long the limit on wakes keeps the next one back.
func (c *conversation) pauseLocked() time.Duration {
	c.wakes = slices.DeleteFunc(c.wakes, func(at time.Time) bool { return time.Since(at) >= time.Hour })
	if len(c.wakes) < c.service.MaxWakes {
		return 0
	}
	return time.Until(c.wakes[0].Add(time.Hour))
}

// take empties as many watches as fit in one wake, and returns its text with what they held.
func (c *conversation) take() (string, map[*watch]findings) {
	c.service.mu.Lock()
	defer c.service.mu.Unlock()
	var sections strings.Builder
	taken := map[*watch]findings{}
	for _, w := range c.watches {
		if w.held.count() == 0 {
			continue
		}
		section := describe(w)
		if len(taken) > 0 && sections.Len()+len(section) > maxSections {
			continue
		}
		sections.WriteString(section)
		taken[w], w.held = w.held, findings{}
	}
	if len(taken) == 0 {
		return "", nil
	}
	return preamble + sections.String(), taken
}

// settle follows a delivery. If that has failed, the watches get back what was taken from them.
func (c *conversation) settle(taken map[*watch]findings, failure error) {
	c.service.mu.Lock()
	defer c.service.mu.Unlock()
	c.problem = failure
	if failure == nil && len(taken) > 0 {
		c.wakes = append(c.wakes, time.Now())
	}
	var served, waiting []*watch
	for _, w := range c.watches {
		held, wasTaken := taken[w]
		switch {
		case wasTaken && failure != nil:
			w.held = held.followedBy(w.held)
			waiting = append(waiting, w)
		case wasTaken && held.ends(w):
			w.stop()
		case wasTaken:
			served = append(served, w)
		default:
			waiting = append(waiting, w)
		}
	}
	c.watches = slices.Concat(waiting, served) // A busy watch must not keep the others out of each wake.
	if slices.ContainsFunc(c.watches, func(w *watch) bool { return w.held.count() > 0 }) {
		syncx.Wake(c.found)
	}
}

func (c *conversation) removeLocked(w *watch) {
	w.stop()
	c.watches = slices.DeleteFunc(c.watches, func(other *watch) bool { return other == w })
}
