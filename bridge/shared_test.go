//go:build unix

package bridge_test

import (
	"fmt"
	"net/http"
	"slices"
	"sync"
	"testing"

	"github.com/mcpbridge/mcpbridge/attach"
	"github.com/mcpbridge/mcpbridge/bridge"
	"github.com/mcpbridge/mcpbridge/internal/test/servers"
	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

func TestNodesOnOneDatabaseShareTokensAndOutlastItsAbsence(t *testing.T) {
	postgres := servers.StartPostgres(t)
	settings := attach.Options{Database: postgres.NewDatabase(t)}
	a, b := startTeam(t, settings, bridge.Options{}), startTeam(t, settings, bridge.Options{})
	admin := a.admin("acme")
	squatter := b.Host("name=app&as="+admin, "t")
	owner := a.mint(admin, `{"attach":{"names":["app"]}}`)
	h := b.Host("name=app&as="+owner, "t")
	testkit.Equal(t, int(squatter.Closed().Code), 4409)

	// Each pair races, and one of the two must lose.
	race := func(request func(*team) int) []int {
		statuses := make([]int, 2)
		var both sync.WaitGroup
		for i, w := range []*team{a, b} {
			both.Go(func() { statuses[i] = request(w) })
		}
		both.Wait()
		return slices.Sorted(slices.Values(statuses))
	}
	for i := range 5 {
		code := a.code(admin)
		testkit.Equal(t, race(func(w *team) int { s, _ := w.api("", "POST", "/api/login", `{"code":%q}`, code); return s }), []int{200, 401})
		testkit.Equal(t, race(func(w *team) int {
			s, _ := w.api(admin, "POST", "/api/tokens", `{"scope":{"attach":{"names":["n%d"]}}}`, i)
			return s
		}), []int{200, 409})
		parent := a.admin("bolt")
		race(func(w *team) int {
			if w == a {
				return w.status(testkit.Token, "DELETE", "/api/tokens/"+idOf(parent))
			}
			s, _ := w.api(parent, "POST", "/api/tokens", `{"scope":%s}`, callsAll)
			return s
		})
		testkit.Equal(t, b.listed(testkit.Token, "?tenant=bolt"), "0")
	}
	console := a.Open("/api/console", testkit.URL, b.redeem(a.code(admin)))
	testkit.Equal(t, console.Get("tenant").Text(), "acme")
	unknown := fmt.Sprintf("mcpb_%016d_%026d", 0, 0)
	testkit.Equal(t, b.status(unknown, "GET", "/api/hosts"), http.StatusUnauthorized)

	postgres.Stop()
	h.Serve(b.Sessionless("/mcp?as=" + admin).Call("app_t"))
	second := b.Host("name=app&as="+owner, "t")
	testkit.Equal(t, []int{b.status(unknown, "GET", "/api/hosts"), b.closeCode("name=app", "", unknown)}, []int{503, 1013})
	testkit.Equal(t, a.status(testkit.Token, "DELETE", "/api/tokens/"+idOf(admin)), http.StatusServiceUnavailable)

	postgres.Start()
	c := startTeam(t, settings, bridge.Options{})
	c.revoke(admin)
	testkit.Equal(t, []int{int(h.Closed().Code), int(second.Closed().Code), int(console.Closed().Code)}, []int{4401, 4401, 4401})
}
