package attach_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpbridge/mcpbridge/attach"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
	"github.com/mcpbridge/mcpbridge/socketclient"
)

func TestRegistryThatIsClosedRefusesAndClosesWhatItIsGiven(t *testing.T) {
	testkit.Run(t, func(t *testing.T, b *testkit.Bridge) {
		b.Close()
		for _, r := range []*attach.Registry{b.Registry, b.Tenant("new")} {
			ours, theirs := wire.Pipe()
			served := r.Serve(t.Context(), ours, attach.Host{Name: "app"})
			_, _, read := theirs.Read()
			mounted := r.Mount(t.Context(), "own", mcp.NewServer(&mcp.Implementation{Name: "own"}, nil))
			cursor, subscribed := r.Subscribe(t.Context(), attach.Subscription{Name: "app.a", Cursor: "c"}, nil)
			testkit.Equal(t, []bool{served == nil, read == nil, mounted == nil, subscribed == nil}, make([]bool, 4))
			testkit.Equal(t, []any{cursor, len(r.Hosts()), len(r.Mounted())}, []any{"c", 0, 0})
		}
	})
}

func TestMountOfASilentServerEndsWithItsContext(t *testing.T) {
	testkit.Run(t, func(t *testing.T, b *testkit.Bridge) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		ours, _ := wire.Pipe()
		err := b.MountTransport(ctx, "own", socketclient.NewTransport(ours, nil))
		testkit.Equal(t, []any{errors.Is(err, context.DeadlineExceeded), err}, []any{true, err})
		testkit.Check(t, b.Mount(t.Context(), "own", mcp.NewServer(&mcp.Implementation{Name: "own"}, nil)))
	})
}
