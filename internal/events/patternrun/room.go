package patternrun

import "sync"

// MaxMemory is the budget of all patterns together for the events that they hold.
const MaxMemory = 1 << 30

// Room shares a budget. While it is overdrawn, only those that hold more than an equal share give way.
type Room struct {
	limit int

	mu    sync.Mutex
	total int
	held  map[*run]int
}

// NewRoom returns the budget of a node.
func NewRoom() *Room { return &Room{limit: MaxMemory, held: map[*run]int{}} }

// claim notes what a run holds, and returns how much it may keep.
func (m *Room) claim(r *run, bytes int) int {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.total, m.held[r] = m.total-m.held[r]+bytes, bytes
	if bytes == 0 {
		delete(m.held, r)
	}
	return max(m.limit-m.total+bytes, m.limit/max(1, len(m.held)))
}
