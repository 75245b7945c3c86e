package routing

import (
	"context"
	"fmt"
	"slices"

	"github.com/mcpbridge/mcpbridge/internal/protocol/ident"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// Mount lists a server of the embedder's own, and returns when it can take calls. From then on no
// socket can have its name, even if the server ends. The table closes socket.
func (t *Table) Mount(ctx context.Context, name string, socket wire.Socket) error {
	e, code, err := t.admit(socket, ident.Labels{Name: name}, nil, nil, true)
	if err != nil {
		_ = socket.Close(code, err.Error()) // the refusal is the error to report
		return err
	}
	t.mu.Lock()
	for _, namesake := range slices.Clone(t.byName[name]) {
		t.evictLocked(namesake, fmt.Errorf("%w: %s", ErrReserved, name))
	}
	t.mu.Unlock()
	ended := make(chan error, 1)
	go func() { ended <- e.run() }() // Close waits for it
	select {
	case <-e.mounted:
		return nil
	case err := <-ended:
		return err
	case <-ctx.Done():
		e.local.Close(wire.CloseGoingAway, context.Cause(ctx))
		return <-ended
	}
}

// Mounts returns the name of each mounted server, with the cause of its end if it has ended.
func (t *Table) Mounts() map[string]error {
	t.mu.RLock()
	defer t.mu.RUnlock()
	mounts := make(map[string]error, len(t.mounts))
	for name, e := range t.mounts {
		mounts[name] = e.cause
	}
	return mounts
}
