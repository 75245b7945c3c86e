package bench

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

// TestReport makes the tables and the chart of docs/speed.md. Without -report it only shows that it can.
func TestReport(t *testing.T) {
	*tiny = !*report
	bin, chartFile := build(t), sized("../../../docs/speed.svg", filepath.Join(t.TempDir(), "speed.svg"))
	var out strings.Builder
	line := func(format string, args ...any) { fmt.Fprintf(&out, format+"\n", args...) }
	table := func(columns ...string) {
		line("\n| %s |\n|%s", strings.Join(columns, " | "), strings.Repeat("---|", len(columns)))
	}
	line("%d cores, %s/%s, %s", runtime.NumCPU(), runtime.GOOS, runtime.GOARCH, runtime.Version())

	t.Run("calls", func(t *testing.T) {
		direct, proxy := measureCalls(t, bin)
		for i, rows := range [][]row{direct, proxy} {
			table("Load", "Revision", []string{"Direct", "`mcp-proxy`"}[i], "Bridge", "Ratio", "Least to most", "Ratio with go-sdk agents")
			for _, r := range rows {
				c := r.light
				line(
					"| %s | %s | %s | %s | %.2f | %.2f to %.2f | %.2f |",
					r.load.name,
					r.revision,
					thousands(c.theirs),
					thousands(c.ours),
					c.ratio,
					c.least,
					c.most,
					r.sdk.ratio,
				)
			}
		}
		testkit.Check(t, os.WriteFile(chartFile, chart(direct, proxy), 0o644))
	})

	var memories []memory
	var crowds []crowd
	t.Run("resident", func(t *testing.T) { memories = append(memories, measureResident(t, bin)) })
	for _, spread := range []struct {
		name      string
		perTenant int
	}{{"one tenant", fleetSize()}, {"a tenant each", 1}} {
		t.Run("crowd", func(t *testing.T) {
			c, m := measureCrowd(t, spread.name, spread.perTenant)
			crowds, memories = append(crowds, c...), append(memories, m)
		})
	}
	table("KB for each of "+thousands(float64(fleetSize()))+" hosts", "Attached", "After a call each")
	for _, m := range memories {
		line("| %s | %.0f | %.0f |", m.name, m.idle/1000, m.called/1000)
	}
	table("Other tenants' hosts", "Call", "List", "Attach")
	for _, c := range crowds {
		line("| %s | %.2f | %.2f | %.2f |", c.name, c.call, c.list, c.attach)
	}

	t.Run("large", func(t *testing.T) {
		f := measureFlood(t, bin, sized(200, 2))
		table(fmt.Sprintf("%d calls of %d MB each way, at once", f.agents, f.size/1e6), "Outcome")
		line("| Answered | %d, in %.0f s |\n| Refused as busy | %d |", f.answered.Load(), f.took.Seconds(), f.refused.Load())
		line("| Most that `bridge-server` had resident | %s MB |", thousands(f.peak/1e6))
		line(
			"| A small call meanwhile, median and 99th percentile | %.1f ms, %.0f ms |",
			f.small[len(f.small)/2].Seconds()*1000,
			f.small[len(f.small)*99/100].Seconds()*1000,
		)
	})
	t.Run("cluster", func(t *testing.T) { reportCluster(t, bin, table, line) })
	if *report {
		fmt.Print(out.String())
	}
}

func thousands(n float64) string {
	digits := fmt.Sprintf("%.0f", n)
	for i := len(digits) - 3; i > 0; i -= 3 {
		digits = digits[:i] + "," + digits[i:]
	}
	return digits
}
