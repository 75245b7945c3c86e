package hostconn

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/protocol/ident"
)

func TestLimitOfSubscribedResources(t *testing.T) {
	var s subscribers
	s.init()
	for n := 1; n <= 10_001; n++ {
		_, err := s.add(strconv.Itoa(n), &subscriber{})
		if n <= 10_000 && err != nil || n > 10_000 && !strings.Contains(fmt.Sprint(err), "limit of 10000 ") {
			t.Fatalf("resource %d: %v", n, err)
		}
	}
}

func TestLimitOfTasks(t *testing.T) {
	var tasks Tasks
	app, caller, began := ident.Identity{Name: "app"}, &Caller{}, time.Now().Add(-time.Hour)
	for n := 1; n <= 10_001; n++ {
		tasks.add(app, &task{id: strconv.Itoa(n), caller: caller, used: began.Add(time.Duration(n))}, false)
		if known := tasks.byHost[app]["1"] != nil; known != (n <= 10_000) {
			t.Fatalf("with %d tasks the oldest is known: %v", n, known)
		}
	}
}

// staying is an agent that never leaves.
type staying struct{ Agent }

func (staying) Gone() bool { return false }

func TestLimitOfSessionsThatAreRemembered(t *testing.T) {
	var known callers
	for n := 1; n <= 10_001; n++ {
		known.note(&Caller{Session: strconv.Itoa(n), Agent: staying{}})
		if all := len(known.bySession) == n; all != (n <= 10_000) {
			t.Fatalf("of %d sessions %d are remembered", n, len(known.bySession))
		}
	}
}
