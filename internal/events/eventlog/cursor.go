package eventlog

import (
	"fmt"
	"strconv"
	"strings"
)

// cursor is a place in the log. Its text is the database's epoch with the ID of a [store.Branch] right behind it, then a
// dot and the source, and a dot and the position. Released clients check that a cursor file has this shape.
//
// Entries from before format 4 of the database lie in no branch. So the cursors of that time are still good, and the IDs
// of webhooks' messages, which are made from them, have not changed.
type cursor struct {
	source   int64
	branch   string
	position int64
}

func (h *Hub) formatCursor(c cursor) string {
	return fmt.Sprintf("%s%s.%d.%d", h.store.Epoch, c.branch, c.source, c.position)
}

// parseCursor reports whether a text is a cursor of this database.
func (h *Hub) parseCursor(text string) (c cursor, ours bool) {
	text, ours = strings.CutPrefix(text, h.store.Epoch)
	parts := strings.SplitN(text, ".", 3)
	if !ours || len(parts) < 3 {
		return c, false
	}
	c.branch = parts[0]
	var badSource, badPosition error
	c.source, badSource = strconv.ParseInt(parts[1], 10, 64)
	c.position, badPosition = strconv.ParseInt(parts[2], 10, 64)
	return c, badSource == nil && badPosition == nil && c.position >= 0
}

// cursorAt returns the cursor after the entry at a position.
func (s *source) cursorAt(position int64) string {
	return s.hub.formatCursor(cursor{s.id, s.history.Load().At(position), position})
}

// isFromLostHistory reports whether a subscription's cursor is of one of this log's sources, but at an entry that the
// log never had, as after a restore.
func (h *Hub) isFromLostHistory(sub Subscription) bool {
	if sub.Cursor == nil {
		return false
	}
	c, ours := h.parseCursor(*sub.Cursor)
	s := h.running(c.source)
	if !ours || s == nil {
		return false
	}
	_, whole := s.resumeAt(c)
	return !whole
}

// resumeAt returns the position from which a reader with this cursor goes on, and reports whether it has missed nothing.
func (s *source) resumeAt(c cursor) (position int64, whole bool) {
	head := s.state().head // first, since the history is never behind the head
	return s.history.Load().Shared(c.branch, c.position, head)
}
