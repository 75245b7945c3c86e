package routing

import (
	"fmt"
	"slices"
	"testing"

	"github.com/mcpbridge/mcpbridge/internal/protocol/ident"
)

func TestAChangeLooksOnlyAtTheWatchersThatItsClaimsMayConcern(t *testing.T) {
	table := &Table{watchers: watchers{}}
	for i := range 100 {
		defer table.Watch("tab", Query{Session: fmt.Sprint("s", i), Named: true}, func(Change) {})()
	}
	defer table.Watch("", Query{Session: "derived"}, func(Change) {})()
	lookedAt := func(now, before []string) (sessions []string) {
		a, _ := newClaims(ident.Labels{}, now, nil)
		b, _ := newClaims(ident.Labels{}, before, nil)
		table.notifyAmongLocked(audiencesOf(a, b), Change{Name: "tab"}, func(q Query) bool {
			sessions = append(sessions, q.Session)
			return true
		})
		slices.Sort(sessions)
		return sessions
	}
	if got := lookedAt([]string{"s1", "s2"}, []string{"s2", "s3"}); !slices.Equal(got, []string{"derived", "s1", "s2", "s3"}) {
		t.Errorf("exact claims concern %v", got)
	}
	for _, before := range [][]string{nil, {"s*"}} {
		if got := lookedAt([]string{"s1"}, before); len(got) != 101 {
			t.Errorf("a host that claimed %v concerns %d watchers", before, len(got))
		}
	}
}
