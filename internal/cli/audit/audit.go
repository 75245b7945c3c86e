// Package audit appends JSON lines to a file without holding up those who add them. What the file
// cannot take yet waits in a queue, and what the queue has no room for is counted.
package audit

import (
	"bytes"
	"encoding/json"
	"io"
	"log/slog"
	"strconv"
	"sync"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/base/syncx"
)

const (
	// MaxQueue is how many bytes may wait, besides those that are being written.
	MaxQueue = 16 << 20

	retry     = time.Second
	closeWait = 5 * time.Second
)

// Log is safe for concurrent use. It must be closed.
type Log struct {
	log           *slog.Logger
	wake, closing chan struct{}
	done          chan struct{}

	mu      sync.Mutex
	queue   []byte
	lost    int // since the last line that said so
	pending int // records that are neither written nor counted in a line that is
	total   int64
}

// New returns a log that writes to out, and closes it in the end. A write that fails is tried again
// from where it stopped.
func New(out io.WriteCloser, log *slog.Logger) *Log {
	l := &Log{log: log, wake: make(chan struct{}, 1), closing: make(chan struct{}), done: make(chan struct{})}
	go l.run(out)
	return l
}

// Add queues a record as one line. It never blocks.
func (l *Log) Add(record any) {
	line, err := json.Marshal(record)
	l.mu.Lock()
	l.pending++
	full := err != nil || len(l.queue)+len(line) >= MaxQueue
	if full {
		l.lost++
		l.total++
	} else {
		l.queue = append(append(l.queue, line...), '\n')
	}
	first := full && l.lost == 1
	l.mu.Unlock()
	if first {
		l.log.Error("audit records are being lost, since the file does not keep up; they are counted")
	}
	syncx.Wake(l.wake)
}

// Lost is how many records have found no room so far.
func (l *Log) Lost() int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.total
}

func (l *Log) run(out io.WriteCloser) {
	defer close(l.done)
	for last := false; !last; {
		select {
		case <-l.wake:
		case <-l.closing:
			last = true
		}
		if batch, lost := l.take(); !l.write(out, batch, lost) {
			break
		}
	}
	if err := out.Close(); err != nil {
		l.log.Error("the audit file did not close cleanly", "error", err)
	}
}

// take empties the queue. If records were lost, its last line says how many.
func (l *Log) take() (batch []byte, lost int) {
	l.mu.Lock()
	batch, lost, l.queue, l.lost = l.queue, l.lost, nil, 0
	l.mu.Unlock()
	if lost > 0 {
		l.log.Error("audit records were lost", "count", lost)
		batch = append(batch, `{"time":"`+time.Now().UTC().Format(time.RFC3339Nano)+`","lost":`+strconv.Itoa(lost)+"}\n"...)
	}
	return batch, lost
}

// write tries until the batch is written, and gives up only once the log is closing.
func (l *Log) write(out io.Writer, batch []byte, lost int) bool {
	for failed, last := false, false; len(batch) > 0; failed = true {
		n, err := out.Write(batch)
		l.mu.Lock()
		if l.pending -= bytes.Count(batch[:n], []byte("\n")); n == len(batch) && lost > 0 {
			l.pending -= lost - 1
		}
		l.mu.Unlock()
		switch batch = batch[n:]; {
		case len(batch) == 0 && failed:
			l.log.Info("the audit file takes records again")
			fallthrough
		case len(batch) == 0:
			return true
		case last:
			return false
		case !failed:
			l.log.Error("the audit file cannot be written; records wait in memory", "error", err)
		}
		select {
		case <-time.After(retry):
		case <-l.closing:
			last = true
		}
	}
	return true
}

// Close writes what waits, and logs the count of what it could not. It does not wait long for a
// write that hangs, whose goroutine is then left behind.
func (l *Log) Close() {
	close(l.closing)
	select {
	case <-l.done:
	case <-time.After(closeWait):
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.pending > 0 {
		l.log.Error("audit records were lost at shutdown", "count", l.pending)
	}
}
