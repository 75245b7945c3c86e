package eventlog_test

import (
	"context"
	"fmt"
	"net/netip"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

// exhausted returns the limit that a response says is reached, or "".
func exhausted(m *wire.Message) string {
	if m.ErrorCode() != wire.CodeExhausted {
		return ""
	}
	return string(m.Error.Get("data", "max"))
}

func TestLimitsOfAWebhooksLife(t *testing.T) {
	const week = 7 * 24 * 3_600_000
	hooked(t, func(t *testing.T, _ *receiver, b *testkit.Bridge, _ *source) {
		granted := func(more string) int {
			until, err := time.Parse(time.RFC3339, subscribe(b, hookURL, secret, more).Body.Get("refreshBefore").Text())
			testkit.Check(t, err)
			return int(time.Until(until).Milliseconds())
		}
		testkit.Equal(t, granted(""), 3_600_000)
		for asked, want := range map[int]int{59_999: 60_000, 60_000: 60_000, 60_001: 60_001, week - 1: week - 1, week: week, week + 1: week} {
			testkit.Equal(t, granted(fmt.Sprint(`,"ttlMs":`, asked)), want)
		}
	})
}

func TestLimitOfWebhooks(t *testing.T) {
	hooked(t, func(t *testing.T, _ *receiver, b *testkit.Bridge, _ *source) {
		add := func(n int) *wire.Message {
			return b.Stateless(fmt.Sprint("/mcp?session=", n), `{}`).
				Do(wire.MethodSubscribeHook, `{"name":"app.tick","delivery":{"url":%q,"secret":%q}}`, hookURL, secret)
		}
		for n := range 1000 {
			testkit.Check(t, add(n).Err())
		}
		testkit.Equal(t, exhausted(add(1000)), "1000")
		testkit.Check(t, add(0).Err()) // a refresh needs no room
	})
}

func TestLimitsOfVerifications(t *testing.T) {
	hooked(t, func(t *testing.T, r *receiver, b *testkit.Bridge, _ *source) {
		r.address.Store(netip.MustParseAddr("10.0.0.1")) // so each is refused before it is dialled
		verify := func(host int) string {
			return exhausted(subscribe(b, fmt.Sprintf("https://%d.example/", host), secret, ""))
		}
		for n := range 600 {
			testkit.Equal(t, verify(n/60), "")
			if n == 59 {
				testkit.Equal(t, verify(0), "60")
			}
		}
		time.Sleep(time.Minute - time.Millisecond)
		testkit.Equal(t, verify(10), "600")
		time.Sleep(time.Millisecond)
		testkit.Equal(t, verify(0), "")
	})
}

func TestLimitOfOneAttempt(t *testing.T) {
	for delay, want := range map[time.Duration]string{5*time.Second - time.Millisecond: "", 5*time.Second + time.Millisecond: "timeout"} {
		synctest.Test(t, func(t *testing.T) {
			r := startReceiver(t)
			resolve := r.network.Resolve
			r.network.Resolve = func(ctx context.Context, network, host string) ([]netip.Addr, error) {
				time.Sleep(delay)
				return resolve(ctx, network, host)
			}
			b := r.bridge("")
			subscribed(t, b, "")
			testkit.Equal(t, subscribe(b, hookURL, secret, "").Error.Get("data", "reason").Text(), want)
			time.Sleep(10 * time.Second)
		})
	}
}
