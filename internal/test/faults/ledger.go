package faults

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// ledger holds what each call was meant to be, and what both of its ends saw. It is safe for concurrent use.
type ledger struct {
	failf func(format string, args ...any)

	mu     sync.Mutex
	calls  map[string]*entry
	counts map[string]int
}

type entry struct {
	host, session, arguments string
	ran                      bool
	denial                   string // an error that said that it did not run
}

func (l *ledger) sent(call, host, session, arguments string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.calls[call] = &entry{host: host, session: session, arguments: arguments}
}

// arrived is told of each call that a host gets.
func (l *ledger) arrived(host, session string, arguments wire.Raw) {
	call := arguments.Get("call").Text()
	l.mu.Lock()
	defer l.mu.Unlock()
	switch e := l.calls[call]; {
	case e == nil:
		l.failf("invariant 2: %s got a call that nobody made: %.300s", host, arguments)
	case e.host != host || e.session != session:
		l.failf("invariant 2: %s was for %s in session %s, and reached %s in session %s", call, e.host, e.session, host, session)
	case e.ran:
		l.failf("invariant 3: %s ran twice", call)
	case e.denial != "":
		l.failf("invariant 3: %s ran after the error %s", call, e.denial)
	case e.arguments != string(arguments):
		l.failf("invariant 1: the arguments %.300s arrived as %.300s", e.arguments, arguments)
	default:
		e.ran, e.arguments = true, ""
	}
}

// answered is told of each call's response, and reports whether that is the host's.
func (l *ledger) answered(call, arguments string, response wire.Raw) bool {
	field, want := direct(wire.Raw(arguments))
	reason, ran := response.Get("error", "data", "reason").Text(), response.Get("error", "data", "ran").Text()
	l.mu.Lock()
	defer l.mu.Unlock()
	switch e := l.calls[call]; {
	case reason == "" && (!e.ran || !sameAnswer(response.Get(field), wire.Raw(want))):
		l.failf("invariant 1: %s was answered with %.400s, and directly with %.400s", call, response, want)
	case reason == "":
		l.counts["answers from "+strings.TrimRight(e.host, "-0123456789")]++
		return true
	case ran == "no" && e.ran, ran != "no" && ran != "unknown":
		l.failf("invariant 3: %s got %s, and it is %v that it ran", call, response, e.ran)
	case ran == "no":
		e.denial = string(response)
	}
	l.counts[fmt.Sprintf("errors %s (ran: %s)", reason, ran)]++
	return false
}

// sameAnswer compares byte for byte, but for the two fields that a stateless agent gets besides.
func sameAnswer(got, want wire.Raw) bool {
	return string(got.Object().Without("resultType", "_meta").Raw()) == string(want)
}

func (l *ledger) count(what string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.counts[what]++
}

func (l *ledger) peak(what string, n int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.counts[what] = max(l.counts[what], n)
}

func (l *ledger) counted(what string) int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.counts[what]
}

func (l *ledger) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	var b strings.Builder
	for _, what := range slices.Sorted(maps.Keys(l.counts)) {
		fmt.Fprintf(&b, "%8d %s\n", l.counts[what], what)
	}
	return b.String()
}
