package bridge_test

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mcpbridge/mcpbridge/attach"
	"github.com/mcpbridge/mcpbridge/bridge"
	"github.com/mcpbridge/mcpbridge/internal/protocol/catalog"
	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

// These are the faults in docs/faults.md that no other test shows in full.

func TestSecondAgentHearsNothingOfTheFirstOnesCall(t *testing.T) {
	testkit.Run(t, func(t *testing.T, b *testkit.Bridge) {
		h := b.Host("name=app", "t")
		slow, m := b.Agent("/mcp", `{}`).Start(call, `{"name":"app_t","_meta":{"progressToken":1}}`), h.Expect(call)
		report := func() {
			h.Send(`"method":%q,"params":{"progressToken":%s,"progress":1}`, progress, m.Meta.Get("progressToken"))
			h.Send(`"method":%q,"params":{"_meta":%s}`, logged, testkit.Tag(m))
			slow.Expect(progress)
			slow.Expect(logged)
		}
		second := b.Agent("/mcp", `{}`)
		aside, own := second.Get(""), second.Start(call, `{"name":"app_t","_meta":{"progressToken":1}}`)
		theirs := h.Expect(call)
		report()
		h.Reply(theirs, `{"for":"second"}`)
		testkit.JSON(t, own.Next().Payload(), `{"for":"second"}`)
		report()
		aside.Quiet()
		testkit.Equal(t, b.Request("DELETE", "/mcp", "", "Mcp-Session-Id", second.Session).Status(), http.StatusNoContent)
		time.Sleep(2 * time.Second)
		report()
		h.Reply(m, `{"for":"first"}`)
		testkit.JSON(t, slow.Next().Payload(), `{"for":"first"}`)
	})
}

func TestLongNamesAreTheSameAfterARestart(t *testing.T) {
	host, tool := strings.Repeat("h", 30), strings.Repeat("x", 59)
	for _, tools := range [][]string{{tool + "1", tool + "2"}, {"new", tool + "2", tool + "1"}} {
		testkit.Run(t, func(t *testing.T, b *testkit.Bridge) {
			h, a := b.Host("name="+host, tools...), b.Agent("/mcp", `{}`)
			for end, hash := range map[string]string{"1": "e1da5300", "2": "041a3b28"} {
				name := host + "_xxxxxxxxxxx_" + hash
				testkit.Equal(t, len("mcp__bridge__"+name), 64)
				testkit.Equal(t, h.Serve(a.Call(name)).Body.Get("name").Text(), tool+end)
			}
		})
	}
}

func TestLargeIntegerKeepsItsDigitsAsIDArgumentAndOutput(t *testing.T) {
	const n = "9007199254740993"
	testkit.Run(t, func(t *testing.T, b *testkit.Bridge) {
		h := b.Host("name=app", "t")
		for path, tool := range map[string]string{"/mcp": "app_t", "/mcp/app": "t"} {
			s := b.Agent(path, `{}`).
				Post(fmt.Sprintf(`{"jsonrpc":"2.0","id":%s,"method":%q,"params":{"name":%q,"arguments":{"n":%[1]s}}}`, n, call, tool))
			m := h.Expect(call)
			testkit.Equal(t, string(m.Body.Get("arguments", "n")), n)
			h.Reply(m, `{"structuredContent":{"n":%s}}`, n)
			testkit.Equal(t, string(s.Next().Encode()), `{"jsonrpc":"2.0","id":`+n+`,"result":{"structuredContent":{"n":`+n+`}}}`)
		}
	})
}

// impatientConn is cut after three seconds in which the bridge has sent nothing, as by a proxy.
type impatientConn struct{ net.Conn }

func (c impatientConn) Read(p []byte) (int, error) {
	defer time.AfterFunc(3*time.Second, func() { _ = c.Close() }).Stop()
	return c.Conn.Read(p)
}

func TestKeepalivesCarryStreamsAndSocketsPastAnImpatientProxy(t *testing.T) {
	for keepalive, lasts := range map[time.Duration]bool{time.Second: true, 4 * time.Second: false} {
		testkit.RunWith(t, attach.Options{Keepalive: keepalive}, bridge.Options{}, func(t *testing.T, b *testkit.Bridge) {
			transport := b.Client.Transport.(*http.Transport)
			dial := transport.DialContext
			transport.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
				conn, err := dial(ctx, network, address)
				return impatientConn{conn}, err
			}
			h, a := b.Host("name=app", "t"), b.Agent("/mcp", `{}`)
			aside, s := a.Get(""), a.Call("app_t")
			m := h.Expect(call)
			time.Sleep(4*time.Minute + keepalive/2)
			s.Drain()
			aside.Drain()
			h.Reply(m, `{}`)
			h.Change(catalog.Tools, "u")
			synctest.Wait()
			testkit.Equal(t, []bool{len(b.Hosts()) == 1, len(s.Drain()) == 1, len(aside.Drain()) == 1}, []bool{lasts, lasts, lasts})
		})
	}
}
