// Package faults is the fault run: the built commands under load, with broken connections, peers that
// misbehave and restarts, while an oracle checks the six invariants. It runs on Linux.
package faults

import (
	"context"
	"fmt"
	"hash/fnv"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/base/syncx"
)

const (
	token      = "token-of-the-fault-run"
	maxMessage = 4 // MiB
	// patience only turns a hang into a failure.
	patience = 90 * time.Second
)

// Options say what to run, and for how long.
type Options struct {
	Server, Client string   // the paths of the commands
	Child          []string // a command that calls [Child] with one more argument
	// Seed decides the order and the sizes of faults and calls. Their timing is the machine's.
	Seed uint64
	// Length is about how long faults go on. With zero, each happens once.
	Length time.Duration
	// MemoryCap is each command's RLIMIT_DATA in bytes, past which it dies.
	MemoryCap int
}

type run struct {
	Options
	cast
	t      *testing.T
	ctx    context.Context // ends with the run, or at its first failure
	cancel context.CancelFunc
	data   string
	enter  []string // goes before each command; may be empty
	ledger *ledger
	plain  *http.Client // keeps no connection
	peers  sync.WaitGroup
	names  atomic.Int64
	served atomic.Int64 // answers that the healthy agent has had

	restarting        sync.Mutex // guards the next two
	bridge, publisher *process
	address           atomic.Pointer[string]
	life              atomic.Int64 // odd from before the bridge stops until the healthy host is back

	began time.Time
	mu    sync.Mutex
	notes []string
}

func newRun(t *testing.T, options Options) *run {
	r := &run{Options: options, t: t, data: t.TempDir(), began: time.Now()}
	r.plain = &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	r.ctx, r.cancel = context.WithCancel(t.Context())
	r.ledger = &ledger{failf: r.failf, calls: map[string]*entry{}, counts: map[string]int{}}
	r.life.Store(1)
	r.address.Store(new(""))
	return r
}

// Run fails t, and names the seed, if an invariant is broken or the bridge leaks.
func Run(t *testing.T, options Options) {
	r := newRun(t, options)
	defer r.end()
	r.assemble()
	start := r.baseline()

	stop, random := r.load(), r.random("faults")
	r.round(random, ofTheServer)
	for time.Since(r.began) < r.Length/2 && r.ctx.Err() == nil {
		r.round(random, ofTheServer, ofPeers)
	}
	for r.round(random, ofPeers); time.Since(r.began) < r.Length && r.ctx.Err() == nil; {
		r.round(random, ofPeers)
	}
	r.notef("the faults are over")
	stop()
	r.notef("the agents have left")
	r.awaitUsage(start)
	// A run in which one of these never happened has checked less than it claims.
	for _, what := range []string{
		"answers from steady", "answers from tab", "answers from plain", "answers from stdio", "answers from crowd", "questions answered",
		"errors connection_lost (ran: unknown)", "streams resumed", "gaps instance_changed", "outcomes matched",
	} {
		if r.ledger.counted(what) == 0 {
			r.failf("the run had no %s", what)
		}
	}
}

func (r *run) end() {
	if r.t.Failed() && r.bridge != nil {
		r.mu.Lock()
		lastFaults := strings.Join(r.notes[max(0, len(r.notes)-40):], "\n")
		r.t.Logf("bridge-server's last words:\n%s\nthe last faults:\n%s", r.bridge.output(), lastFaults)
		r.mu.Unlock()
	}
	r.cancel()
	for _, p := range []*process{r.publisher, r.bridge} {
		if p != nil {
			p.stop(syscall.SIGKILL)
		}
	}
	for _, p := range r.proxies {
		p.close()
	}
	r.peers.Wait()
	r.t.Logf("with -seed %d:\n%v", r.Seed, r.ledger)
}

// failf ends the run. What goes wrong after that is only the consequence, and is not reported.
func (r *run) failf(format string, args ...any) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.ctx.Err() == nil {
		r.t.Errorf("with -seed %d, after %.1f s: %s", r.Seed, time.Since(r.began).Seconds(), fmt.Sprintf(format, args...))
	}
	r.cancel()
}

func (r *run) must(err error) {
	if err != nil {
		panic(err) // the machine is out of ports, descriptors or processes
	}
}

func (r *run) notef(format string, args ...any) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.notes = append(r.notes, fmt.Sprintf("%7.1f s  ", time.Since(r.began).Seconds())+fmt.Sprintf(format, args...))
}

// await looks again and again, since what it waits for is the state of other processes.
func (r *run) await(what string, holds func() bool) {
	for deadline := time.Now().Add(patience); r.ctx.Err() == nil && !holds(); syncx.Sleep(r.ctx, 10*time.Millisecond) {
		if time.Now().After(deadline) {
			r.failf("%s: not within %v", what, patience)
		}
	}
}

// upSince reports whether the bridge has been up ever since it was in this life.
func (r *run) upSince(life int64) bool { return life%2 == 0 && r.life.Load() == life }

func (r *run) client() *http.Client {
	return &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 8}}
}

// random returns the sequence of this name, which depends on nothing else but the seed.
func (r *run) random(name string) *rand.Rand {
	hash := fnv.New64()
	_, _ = hash.Write([]byte(name))
	return rand.New(rand.NewPCG(r.Seed, hash.Sum64())) //nolint:gosec // it must repeat
}

func fork(random *rand.Rand) *rand.Rand {
	return rand.New(rand.NewPCG(random.Uint64(), random.Uint64())) //nolint:gosec // it must repeat
}

func pick[T any](random *rand.Rand, from []T) T { return from[random.IntN(len(from))] }

func between(random *rand.Rand, least, most time.Duration) time.Duration {
	return least + time.Duration(random.Int64N(int64(most-least)))
}
