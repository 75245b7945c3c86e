package patternrun_test

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mcpbridge/mcpbridge/attach"
	"github.com/mcpbridge/mcpbridge/bridge"
	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

func TestAFloodedPatternGivesWayAtTheMemoryLimitAndAModestOneDoesNot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := &world{t: t, zero: time.Now().Add(100 * time.Second), mode: "push"}
		w.Bridge = testkit.Start(t, attach.Options{MaxMessage: 128 << 10, MaxMemory: 1 << 20}, bridge.Options{})
		w.agent = w.Stateless("/mcp?session=s", `{}`)
		w.attach("")
		w.create(exact + aThenNoB)
		w.call("create_pattern", `{"name":"modest","notFollowedBy":{"first":"app.c","then":"app.b","within":"60s"}}`)
		w.emit("c", 0)
		for i := range 12 {
			w.push("a", "event", `"eventId":"`+strings.Repeat("a", i+1)+`","name":"a","cursor":"c","timestamp":"`+
				w.time(0).Format(time.RFC3339)+`","data":{"x":"`+strings.Repeat("x", 70<<10)+`"}`)
		}
		flooded := w.inspect()
		testkit.Equal(t, string(flooded.Get("counts", "budget_exceeded")), "1")
		testkit.Contains(t, string(flooded.Get("outcomes")), "memory_limit")
		modest := w.call("inspect_pattern", `{"name":"modest"}`)
		testkit.Equal(t, string(modest.Get("open"))+" "+string(modest.Get("counts", "budget_exceeded")), "1 0")
	})
}
