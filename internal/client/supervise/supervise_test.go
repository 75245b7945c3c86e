package supervise

import (
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpbridge/mcpbridge/internal/client/config"
	"github.com/mcpbridge/mcpbridge/internal/client/publish"
	"github.com/mcpbridge/mcpbridge/internal/hosting/dial"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
	"github.com/mcpbridge/mcpbridge/socketclient"
)

// withServer publishes a server of our own as app, which cannot be opened while it is broken.
func withServer(t *testing.T, test func(t *testing.T, s *Supervisor, broken *atomic.Bool)) {
	testkit.Run(t, func(t *testing.T, b *testkit.Bridge) {
		bridge, _ := dial.ParseBridge(testkit.URL)
		base := publish.Server{Dialer: dial.Dialer{Bridge: bridge, Token: testkit.Token, Client: b.Client, Limit: 1 << 20}}
		base.Log = slog.New(slog.DiscardHandler)
		s, broken := New(t.Context(), Options{Base: base}), new(atomic.Bool)
		defer func() { testkit.Check(t, s.Close()) }()
		s.Publish("app", func(server *publish.Server) {
			server.Open = func() (wire.Socket, error) {
				if broken.Load() {
					return nil, errors.New("broken")
				}
				ours, theirs := wire.Pipe()
				go func() {
					_ = socketclient.Serve(t.Context(), mcp.NewServer(&mcp.Implementation{Name: "app"}, nil), theirs, nil)
				}()
				return ours, nil
			}
		})
		synctest.Wait()
		test(t, s, broken)
	})
}

func TestServerMustStartTheFirstTimeButNotAfterARestart(t *testing.T) {
	withServer(t, func(t *testing.T, s *Supervisor, broken *atomic.Bool) {
		broken.Store(true)
		testkit.Check(t, s.Restart("app"))
		synctest.Wait()
		testkit.Equal(t, s.Statuses(), []Status{{"app", publish.Down, 1, "broken"}})
		broken.Store(false)
		time.Sleep(time.Second)
		testkit.Equal(t, s.Statuses(), []Status{{"app", publish.Attached, 2, "broken"}})
	})
}

func TestEntryAtFaultIsShownUntilItIsRemovedAndLeavesOurOwnServerAlone(t *testing.T) {
	withServer(t, func(t *testing.T, s *Supervisor, _ *atomic.Bool) {
		source := config.Source{Files: []string{filepath.Join(t.TempDir(), "c.json")}}
		save := func(servers string) {
			testkit.Check(t, os.WriteFile(source.Files[0], []byte(`{"mcpServers": {`+servers+`}}`), 0o600))
			time.Sleep(3 * config.WatchEvery)
			synctest.Wait()
		}
		save(`"app": {"command": "x"}, "b": {"comand": "x"}`)
		c, err := source.Load()
		testkit.Check(t, err)
		s.Follow(source, c, func(*config.Config) {})
		own := Status{Name: "app", State: publish.Attached}
		testkit.Equal(t, s.Statuses(), []Status{own, {"b", Skipped, 0, c.Skipped[0].Reason}})
		testkit.Contains(t, s.Restart("b").Error(), "b is skipped", `did you mean "command"`)
		save(`"b": {"url": "x"}`)
		testkit.Contains(t, s.Statuses()[1].LastError, "must start with http")
		save(`"b": {`)
		testkit.Equal(t, []any{len(s.Statuses()), s.Problem() != ""}, []any{2, true})
		save(``)
		testkit.Equal(t, []any{s.Statuses(), s.Problem()}, []any{[]Status{own}, ""})
	})
}
