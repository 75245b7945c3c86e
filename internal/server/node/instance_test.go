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
	. "github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

func mint(t *testing.T, n *Node, attach string) string {
	t.Helper()
	s := n.Request(http.MethodPost, "/api/tokens", fmt.Sprintf(`{"scope":{"attach":%s}}`, attach))
	Equal(t, s.Status(), http.StatusOK)
	return wire.Raw(s.Body()).Get("token").Text()
}

func attachAs(n *Node, token, query string) *Host {
	h := n.Dial(query, Script{Lists: map[string][]string{"tools": {"t"}}}, From("", token))
	synctest.Wait()
	return h
}

// A node with hosts alone does not listen, so the two sockets meet only on a third, in either order.
func TestLaterSocketOfAnInstanceKeepsThePlaceOfTheEarlierUnlessItHasTheFocus(t *testing.T) {
	for focused, want := range map[bool]string{false: "2", true: "1"} {
		three(t, func(t *testing.T, _ *Cluster, a, b, c *Node) {
			old := a.Host("name=app&instance=1", "t")
			time.Sleep(time.Second)
			tabs := map[string]*Host{"2": a.Host("name=app&instance=2", "t")}
			time.Sleep(time.Second)
			tabs["1"] = b.Host("name=app&instance=1", "t")
			tabs["1"].Send(`"method":%q,"params":{"focused":%t}`, wire.MethodClaim, focused)
			synctest.Wait()
			for _, n := range []*Node{c, b, a} {
				tabs[want].Serve(n.Sessionless("/mcp").Call("app_t"))
				synctest.Wait()
			}
			Equal(t, int(old.Closed().Code), wire.CloseConflict)
		})
	}
}

func TestSocketThatMayNotTakeAnInstanceOverCostsItsHolderNothing(t *testing.T) {
	three(t, func(t *testing.T, _ *Cluster, a, b, c *Node) {
		ada, bob := mint(t, a, `{"names":["app*"],"sessions":["ada"]}`), mint(t, a, `{"names":["app*"],"sessions":["bob"]}`)
		time.Sleep(auth.Poll)
		holder := attachAs(a, ada, "name=app&instance=1")
		holder.Serve(a.Sessionless("/mcp?session=ada").Call("app_t"))
		time.Sleep(time.Second)
		closed := attachAs(b, bob, "name=app&instance=1").Closed()
		Equal(t, []any{int(closed.Code), closed.Reason}, []any{wire.CloseConflict, routing.ErrTaken.Error()})
		for _, n := range []*Node{b, c, a} { // the first two begin to listen while the refused socket is still listed
			holder.Serve(n.Sessionless("/mcp?session=ada").Call("app_t"))
			Failed(t, n.Sessionless("/mcp?session=bob").Call("app_t").Next(), "not_claimed", "no")
		}
	})
}

func TestNameThatBecomesOwnedIsTakenFromAHostOnAnotherNode(t *testing.T) {
	three(t, func(t *testing.T, _ *Cluster, a, b, c *Node) {
		squatter, agent := a.Host("name=app&instance=1", "t"), c.Sessionless("/mcp")
		squatter.Serve(agent.Call("app_t"))
		token, began := mint(t, b, `{"names":["app"]}`), time.Now()
		Equal(t, int(squatter.Closed().Code), wire.CloseConflict)
		Failed(t, agent.Call("app_t").Next(), "not_connected", "no")
		Equal(t, time.Since(began) <= auth.Poll, true)
		attachAs(a, token, "name=app&instance=1").Serve(agent.Call("app_t"))
	})
}

func TestMountedNameIsNotGivenToAHostOfAnotherNode(t *testing.T) {
	three(t, func(t *testing.T, _ *Cluster, a, b, _ *Node) {
		Check(t, a.Mount(t.Context(), "app", mcp.NewServer(&mcp.Implementation{Name: "own"}, nil)))
		Equal(t, a.Sessionless("/mcp").Tools(), []string{})
		b.Host("name=app", "t")
		Equal(t, a.Sessionless("/mcp").Tools(), []string{})
	})
}
