package activity

import (
	"sync/atomic"
	"time"
)

// Rules is the set of routing rules that chose a call's host. The console puts them into words.
type Rules uint32

// These are the rules. Their values cross between nodes, so new ones go at the end.
const (
	ByInstance     Rules = 1 << iota // the caller named the instance
	ByPin                            // the session is pinned to it
	ByEarlierRound                   // it began the call
	ByOwner                          // it is the user's own
	ByClaim                          // it claims the session by name
	ByWildcard                       // it claims the session with a wildcard
	ByProject                        // its directory is the nearest around the agent's project
	ByLocation                       // it is at the agent's location
	ByRank                           // of several that fit as well, it was focused or attached last
	ByDefault                        // no other host of its name could have served
)

// Instance is the host that a call was routed to.
type Instance struct {
	ID       string `json:"id"`
	Title    string `json:"title,omitempty"`
	Location string `json:"location,omitempty"`
	// Node is set if the host is on another node than the one that took the call.
	Node string `json:"node,omitempty"`
}

// Host can describe itself to the console.
type Host interface{ Describe() Instance }

// Progress is how far a call has come. Its times count from the call's arrival.
type Progress struct {
	Instance Instance `json:"instance,omitzero"`
	Rules    Rules    `json:"rules,omitempty"`
	// RoutedMillis is when its host was chosen. It is valid only if there is an instance.
	RoutedMillis float64 `json:"routedMillis,omitempty"`
	// Sent says whether it was sent to that host, and SentMillis when.
	Sent       bool    `json:"sent,omitempty"`
	SentMillis float64 `json:"sentMillis,omitempty"`
	// Questions counts what the host has asked of the agent meanwhile.
	Questions int `json:"questions,omitempty"`
}

// Trace is where a call notes its progress, without a lock or an allocation, so that a console can see where a running
// call is stuck. One goroutine writes it, and any may read it. Its zero value is ready to use.
type Trace struct {
	host      atomic.Value // a Host, always of the same type
	rules     atomic.Uint32
	routed    atomic.Int64
	sent      atomic.Int64
	wasSent   atomic.Bool
	questions atomic.Int32
}

// Routed notes the host that was chosen, why, and how long after the call's arrival. It replaces an earlier choice.
func (t *Trace) Routed(host Host, rules Rules, after time.Duration) {
	t.wasSent.Store(false)
	t.routed.Store(int64(after))
	t.rules.Store(uint32(rules))
	t.host.Store(host)
}

// Sent notes that the call goes to its host. Of a call that takes several rounds, the first counts.
func (t *Trace) Sent(after time.Duration) {
	if !t.wasSent.Load() {
		t.sent.Store(int64(after))
		t.wasSent.Store(true)
	}
}

// Asked notes a question of the host to the agent.
func (t *Trace) Asked() { t.questions.Add(1) }

func (t *Trace) progress() Progress {
	host, routed := t.host.Load().(Host)
	if !routed {
		return Progress{}
	}
	p := Progress{
		Instance: host.Describe(), Rules: Rules(t.rules.Load()), RoutedMillis: millis(time.Duration(t.routed.Load())),
		Sent: t.wasSent.Load(), Questions: int(t.questions.Load()),
	}
	if p.Sent {
		p.SentMillis = millis(time.Duration(t.sent.Load()))
	}
	return p
}

func millis(d time.Duration) float64 { return float64(d.Microseconds()) / 1000 }
