package node_test

import (
	"fmt"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpbridge/mcpbridge/internal/core/routing"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
	"github.com/mcpbridge/mcpbridge/internal/server/auth"
	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

func mint(t *testing.T, n *testkit.Node, attach string) string {
	t.Helper()
	s := n.Request(http.MethodPost, "/api/tokens", fmt.Sprintf(`{"scope":{"attach":%s}}`, attach))
	testkit.Equal(t, s.Status(), http.StatusOK)
	return wire.Raw(s.Body()).Get("token").Text()
}

func attachAs(n *testkit.Node, token, query string) *testkit.ScriptedHost {
	h := n.Dial(query, testkit.Script{Lists: map[string][]string{"tools": {"t"}}}, testkit.From("", token))
	synctest.Wait()
	return h
}

// A node with hosts alone does not listen, so the two sockets meet only on a third, in either order.
func TestLaterSocketOfAnInstanceKeepsThePlaceOfTheEarlierUnlessItHasTheFocus(t *testing.T) {
	for focused, want := range map[bool]string{false: "2", true: "1"} {
		three(t, func(t *testing.T, _ *testkit.Cluster, a, b, c *testkit.Node) {
			old := a.Host("name=app&instance=1", "t")
			time.Sleep(time.Second)
			tabs := map[string]*testkit.ScriptedHost{"2": a.Host("name=app&instance=2", "t")}
			time.Sleep(time.Second)
			tabs["1"] = b.Host("name=app&instance=1", "t")
			tabs["1"].Send(`"method":%q,"params":{"focused":%t}`, wire.MethodClaim, focused)
			synctest.Wait()
			for _, n := range []*testkit.Node{c, b, a} {
				tabs[want].Serve(n.Sessionless("/mcp").Call("app_t"))
				synctest.Wait()
			}
			testkit.Equal(t, int(old.Closed().Code), wire.CloseConflict)
		})
	}
}

func TestSocketThatMayNotTakeAnInstanceOverCostsItsHolderNothing(t *testing.T) {
	three(t, func(t *testing.T, _ *testkit.Cluster, a, b, c *testkit.Node) {
		ada, bob := mint(t, a, `{"names":["app*"],"sessions":["ada"]}`), mint(t, a, `{"names":["app*"],"sessions":["bob"]}`)
		time.Sleep(auth.Poll)
		holder := attachAs(a, ada, "name=app&instance=1")
		holder.Serve(a.Sessionless("/mcp?session=ada").Call("app_t"))
		time.Sleep(time.Second)
		closed := attachAs(b, bob, "name=app&instance=1").Closed()
		testkit.Equal(t, []any{int(closed.Code), closed.Reason}, []any{wire.CloseConflict, routing.ErrTaken.Error()})
		for _, n := range []*testkit.Node{b, c, a} { // the first two begin to listen while the refused socket is still listed
			holder.Serve(n.Sessionless("/mcp?session=ada").Call("app_t"))
			testkit.Failed(t, n.Sessionless("/mcp?session=bob").Call("app_t").Next(), "not_connected", "no")
		}
	})
}

func TestNameThatBecomesOwnedIsTakenFromAHostOnAnotherNode(t *testing.T) {
	three(t, func(t *testing.T, _ *testkit.Cluster, a, b, c *testkit.Node) {
		squatter, agent := a.Host("name=app&instance=1", "t"), c.Sessionless("/mcp")
		squatter.Serve(agent.Call("app_t"))
		token, began := mint(t, b, `{"names":["app"]}`), time.Now()
		testkit.Equal(t, int(squatter.Closed().Code), wire.CloseConflict)
		testkit.Failed(t, agent.Call("app_t").Next(), "not_connected", "no")
		testkit.Equal(t, time.Since(began) <= auth.Poll, true)
		attachAs(a, token, "name=app&instance=1").Serve(agent.Call("app_t"))
	})
}

func TestMountedNameIsNotGivenToAHostOfAnotherNode(t *testing.T) {
	three(t, func(t *testing.T, _ *testkit.Cluster, a, b, _ *testkit.Node) {
		testkit.Check(t, a.Mount(t.Context(), "app", mcp.NewServer(&mcp.Implementation{Name: "own"}, nil)))
		testkit.Equal(t, a.Sessionless("/mcp").Tools(), []string{})
		b.Host("name=app", "t")
		testkit.Equal(t, a.Sessionless("/mcp").Tools(), []string{})
	})
}
