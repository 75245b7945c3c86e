package wake

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/base/datadir"
	"github.com/mcpbridge/mcpbridge/internal/base/syncx"
)

// A hook begins its connection to a mailbox with one of these bytes.
const (
	// opListen asks for the next wake. That comes as text which ends with a zero byte, and the hook confirms it with any byte.
	opListen = 'L'
	// opEnd says that the conversation is over.
	opEnd = 'E'
)

// hookTimeout is how long a hook may take over one step of that exchange.
const hookTimeout = 30 * time.Second

// mailbox is the socket at which a conversation's hook waits for a wake.
type mailbox struct {
	listener   net.Listener
	hasWatches func() bool
	arrived    chan struct{} // signals that a hook has come

	mu   sync.Mutex // It is held during a delivery.
	hook net.Conn   // the one that waits, or nil
}

// socketPath is short, since the path of a socket may have only about 100 bytes.
func socketPath(dir, conversation string) string {
	digest := sha256.Sum256([]byte(conversation))
	return filepath.Join(dir, fmt.Sprintf("%x", digest[:8]))
}

func dialMailbox(ctx context.Context, dir, conversation string) (net.Conn, error) {
	return new(net.Dialer).DialContext(ctx, "unix", socketPath(dir, conversation))
}

func openMailbox(ctx context.Context, dir, conversation string, hasWatches func() bool) (*mailbox, error) {
	if err := datadir.MakePrivate(dir); err != nil {
		return nil, err
	}
	if other, err := dialMailbox(ctx, dir, conversation); err == nil {
		_ = other.Close()
		return nil, errors.New("it is also open in another process, which has asked to be woken")
	}
	path := socketPath(dir, conversation)
	_ = os.Remove(path) // A process that was killed has left it, if it is there.
	listener, err := new(net.ListenConfig).Listen(ctx, "unix", path)
	if err != nil {
		return nil, fmt.Errorf("its socket cannot be made, as happens if the path of the data directory is too long (%w)", err)
	}
	return &mailbox{listener: listener, hasWatches: hasWatches, arrived: make(chan struct{}, 1)}, nil
}

// serve takes the connections of hooks until ctx ends. It calls end when the conversation is over.
func (m *mailbox) serve(ctx context.Context, end func()) {
	defer end()
	defer m.replaceHook(nil)
	defer m.listener.Close()
	defer context.AfterFunc(ctx, func() { _ = m.listener.Close() })()
	for {
		conn, err := m.listener.Accept()
		if err != nil {
			return
		}
		var op [1]byte
		_ = conn.SetDeadline(time.Now().Add(hookTimeout))
		_, _ = conn.Read(op[:])
		if op[0] == opListen {
			m.replaceHook(conn) // Each turn ends with a new hook, and one is enough.
			m.release()
			continue
		}
		_ = conn.Close()
		if op[0] == opEnd {
			return
		}
	}
}

// replaceHook lets the waiting hook exit with no wake.
func (m *mailbox) replaceHook(conn net.Conn) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.hook != nil {
		_ = m.hook.Close()
	}
	m.hook = conn
	syncx.Wake(m.arrived)
}

// release matters most to claude -p, which does not exit while its hook waits.
func (m *mailbox) release() {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.hook != nil && !m.hasWatches() {
		_ = m.hook.Close()
		m.hook = nil
	}
}

func (m *mailbox) deliver(ctx context.Context, text func() string) error {
	for {
		if waited, err := m.offer(text); waited {
			return err
		}
		select {
		case <-m.arrived:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// offer gives a wake to the hook, and reports whether one was waiting.
func (m *mailbox) offer(text func() string) (waited bool, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.hook == nil {
		return false, nil
	}
	message := text()
	if message == "" {
		return true, nil
	}
	hook := m.hook
	m.hook = nil
	defer hook.Close()
	_ = hook.SetDeadline(time.Now().Add(hookTimeout))
	_, err = io.WriteString(hook, message+"\x00")
	if err == nil {
		_, err = hook.Read(make([]byte, 1))
	}
	if err != nil {
		return true, fmt.Errorf("the hook has gone, so the wake waits for the end of the next turn: %w", err)
	}
	return true, nil
}
