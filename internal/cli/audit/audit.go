// Package audit appends JSON lines to a file without holding up those who add them. What the file
// cannot take yet waits in a queue, and what the queue has no room for is counted. Begin with [New];
// [OpenFile] gives it a file that can be rotated while it is open.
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

	mu        sync.Mutex
	queue     []byte
	lost      int // the records that were dropped since the last line that gave such a count
	pending   int // the records that the file does not yet hold, either whole or as part of a count
	totalLost int64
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
		l.totalLost++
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
	return l.totalLost
}

func (l *Log) run(out io.WriteCloser) {
	defer close(l.done)
	closing := false
	for !closing {
		select {
		case <-l.wake:
		case <-l.closing:
			closing = true
		}
		batch, lost := l.take()
		if !l.write(out, batch, lost) {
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
	batch, lost = l.queue, l.lost
	l.queue, l.lost = nil, 0
	l.mu.Unlock()
	if lost > 0 {
		l.log.Error("audit records were lost", "count", lost)
		batch = append(batch, `{"time":"`+time.Now().UTC().Format(time.RFC3339Nano)+`","lost":`+strconv.Itoa(lost)+"}\n"...)
	}
	return batch, lost
}

// write tries until the batch is written, and reports whether it was. It gives up only once the log
// is closing. lost is the count that the batch's last line gives, if any.
func (l *Log) write(out io.Writer, batch []byte, lost int) bool {
	failedBefore, lastTry := false, false
	for len(batch) > 0 {
		n, err := out.Write(batch)
		written := bytes.Count(batch[:n], []byte("\n"))
		batch = batch[n:]
		if len(batch) == 0 && lost > 0 {
			written += lost - 1 // the last line stands for all the records that were lost
		}
		l.mu.Lock()
		l.pending -= written
		l.mu.Unlock()
		if len(batch) == 0 {
			break
		}
		if lastTry {
			return false
		}
		if !failedBefore {
			l.log.Error("the audit file cannot be written; records wait in memory", "error", err)
			failedBefore = true
		}
		select {
		case <-time.After(retry):
		case <-l.closing:
			lastTry = true
		}
	}
	if failedBefore {
		l.log.Info("the audit file takes records again")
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
