// Package bench measures the bridge beside a direct connection. docs/speed.md has the figures.
package bench

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"testing"

	"go.uber.org/goleak"

	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

var (
	report = flag.Bool("report", false, "run TestReport at full size, print its tables and rewrite docs/speed.svg")
	tiny   = flag.Bool("tiny", false, "give the benchmarks only enough work to show that they run")
	built  = flag.String("commands", "", "a `directory` with the commands, echo-server and bare-relay, to use in place of building them")
	peer   = flag.String("peer", "", "the absolute `path` of a binary of tbxark/mcp-proxy, to measure beside the bridge")
	rounds = flag.Int("rounds", 9, "how many rounds each side of a comparison gets")
)

func TestMain(m *testing.M) {
	flag.Parse()
	if *rounds < 1 {
		fmt.Fprintln(os.Stderr, "-rounds must be at least 1")
		os.Exit(2)
	}
	if os.Getenv("BENCH_ROLE") != "node" {
		goleak.VerifyTestMain(m)
	} else if err := serveNode(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// sized chooses between an amount of work that can be measured and one that is quick.
func sized[T any](full, quick T) T {
	if *tiny {
		return quick
	}
	return full
}

func TestBenchmarksRun(t *testing.T) {
	out, err := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^$", "-test.bench=Calls|Events|Patterns|Soak", "-test.benchtime=1x", "-tiny").
		CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	testkit.Contains(t, string(out), "calls/s", "events/s", "deliveries/s", "KiB/stalled")
	if runtime.GOOS == "linux" {
		testkit.Contains(t, string(out), "KiB-grown")
	}
}
