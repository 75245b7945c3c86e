package tui

import (
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/base/syncx"
)

// MaxLog is how many lines of the log are kept.
const MaxLog = 500

// Feed tells the screen that something has changed, and keeps the log that would otherwise be
// written over it. It is safe for concurrent use.
type Feed struct {
	changed chan struct{}

	mu    sync.Mutex
	lines []string
}

// NewFeed returns a feed with an empty log.
func NewFeed() *Feed { return &Feed{changed: make(chan struct{}, 1)} }

// Changed has the screen drawn again soon. It does not block.
func (f *Feed) Changed() {
	syncx.Wake(f.changed)
}

// Logger returns a logger whose lines are shown on the screen.
func (f *Feed) Logger() *slog.Logger {
	return slog.New(slog.NewTextHandler(f, &slog.HandlerOptions{ReplaceAttr: func(_ []string, a slog.Attr) slog.Attr {
		if a.Key == slog.TimeKey {
			return slog.Attr{}
		}
		return a
	}}))
}

// Write takes one line of the log.
func (f *Feed) Write(line []byte) (int, error) {
	defer f.Changed()
	text := fmt.Sprintf("%s %.1000s", time.Now().Format(time.TimeOnly), strings.TrimPrefix(strings.TrimSpace(string(line)), "level="))
	f.mu.Lock()
	defer f.mu.Unlock()
	f.lines = append(f.lines[max(0, len(f.lines)+1-MaxLog):], text)
	return len(line), nil
}

func (f *Feed) log() []string {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Clone(f.lines)
}
