package bench

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

// TestReport makes the tables and the chart of docs/speed.md. Each subtest prints its own tables, and can be run alone.
// Without -report it only shows that it can.
func TestReport(t *testing.T) {
	*tiny = !*report
	bin := build(t)
	line("%d cores, %s/%s, %s", runtime.NumCPU(), runtime.GOOS, runtime.GOARCH, runtime.Version())

	var charted []comparison
	t.Run("published", func(t *testing.T) {
		if *peer == "" {
			line("\nmcp-proxy is left out, since -peer does not give its path.")
		}
		charted = append(charted, measurePublished(t, bin).print())
	})
	t.Run("attached", func(t *testing.T) { charted = append(charted, measureAttached(t, bin).print()) })
	t.Run("stdio", func(t *testing.T) { charted = append(charted, measureStdio(t, bin).print()) })
	if len(charted) == 3 && (*peer != "" || *tiny) { // Only a chart with all its bars replaces the manual's.
		path := sized("../../../docs/speed.svg", filepath.Join(t.TempDir(), "speed.svg"))
		testkit.Check(t, os.WriteFile(path, chart(charted), 0o644))
	}
	t.Run("startup", func(t *testing.T) { reportStartup(t, bin) })
	t.Run("agents", func(t *testing.T) { reportAgents(t, bin) })
	t.Run("hosts", func(t *testing.T) { reportHosts(t, bin) })
	t.Run("large", func(t *testing.T) { reportFlood(t, bin) })
	t.Run("cluster", func(t *testing.T) { reportCluster(t, bin) })
}

// print writes the comparison as a table, and returns it.
func (c comparison) print() comparison {
	line("\n%s:", c.title)
	loadTable()
	for _, r := range c.routes[1:] {
		r.row("**"+r.name+", ratio**", score.ratioAndRange)
	}
	for _, r := range c.routes {
		r.row(r.name+", calls a second", func(s score) string { return thousands(s.rate) })
	}
	for _, r := range c.routes {
		if slices.ContainsFunc(r.scores, func(s score) bool { return s.cost > 0 }) {
			r.row(r.name+", µs a call", func(s score) string { return thousands(s.cost) })
		}
	}
	return c
}

func (s score) ratioAndRange() string {
	return fmt.Sprintf("%.2f (%.2f to %.2f)", s.ratio, s.least, s.most)
}

// loadTable begins a table that has a column for each load.
func loadTable() {
	columns := []string{""}
	for _, l := range loads() {
		columns = append(columns, l.name)
	}
	table(columns...)
}

func (r route) row(label string, cell func(score) string) {
	cells := []string{label}
	for _, s := range r.scores {
		cells = append(cells, cell(s))
	}
	line("| %s |", strings.Join(cells, " | "))
}

// reportAgents compares the bridge with a direct server for other kinds of agent.
func reportAgents(t *testing.T, bin commands) {
	line("\nOther agents, against a direct go-sdk server:")
	loadTable()
	for _, kind := range []struct {
		name     string
		dial     func(testing.TB, target) agent
		revision string
	}{{"Light agents", lightAgent, wire.Stateless}, {"go-sdk agents", sdkAgent, wire.Stateful}} {
		label := kind.name + ", " + kind.revision
		t.Run(label, func(t *testing.T) {
			c := measure(t, label, directAndBridge(t, bin, kind.dial, kind.revision)...)
			c.routes[1].row(label, score.ratioAndRange)
		})
	}
}

func reportHosts(t *testing.T, bin commands) {
	table("KB for each of "+thousands(float64(fleetSize()))+" hosts", "Attached", "After a call each")
	printMemory := func(m memory) { line("| %s | %.0f | %.0f |", m.name, m.idle/1000, m.called/1000) }
	t.Run("resident", func(t *testing.T) {
		atOnce, later := measureResident(t, bin)
		printMemory(atOnce)
		printMemory(later)
	})
	var crowds []crowd
	for _, spread := range []struct {
		name      string
		perTenant int
	}{{"one tenant", fleetSize()}, {"a tenant each", 1}} {
		t.Run("crowd", func(t *testing.T) {
			c, m := measureCrowd(t, spread.name, spread.perTenant)
			printMemory(m)
			crowds = append(crowds, c...)
		})
	}
	table("Other tenants' hosts", "Call", "List", "Attach")
	for _, c := range crowds {
		line("| %s | %.2f | %.2f | %.2f |", c.name, c.call, c.list, c.attach)
	}
}

func reportFlood(t *testing.T, bin commands) {
	f := measureFlood(t, bin, sized(200, 2))
	table(fmt.Sprintf("%d calls of %d MB each way, at once", f.agents, f.size/1e6), "Outcome")
	line("| Answered | %d, in %.0f s |\n| Refused as busy | %d |", f.answered.Load(), f.took.Seconds(), f.refused.Load())
	line("| Most that `bridge-server` had resident | %s MB |", thousands(f.peak/1e6))
	usual, slow := f.small[len(f.small)/2], f.small[len(f.small)*99/100]
	line("| A small call meanwhile, median and 99th percentile | %.1f ms, %.0f ms |", usual.Seconds()*1000, slow.Seconds()*1000)
}

// line prints a line of the report. The figures of a quick run mean nothing, so they are not printed.
func line(format string, args ...any) {
	if *report {
		fmt.Printf(format+"\n", args...)
	}
}

func table(columns ...string) {
	line("\n| %s |\n|%s", strings.Join(columns, " | "), strings.Repeat("---|", len(columns)))
}

func thousands(n float64) string {
	digits := fmt.Sprintf("%.0f", n)
	for i := len(digits) - 3; i > 0; i -= 3 {
		digits = digits[:i] + "," + digits[i:]
	}
	return digits
}
