//go:build corpus && linux

package search

import (
	"flag"
	"os"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/mcpbridge/mcpbridge/internal/protocol/catalog"
	"github.com/mcpbridge/mcpbridge/internal/protocol/toolsearch"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var showMisses = flag.Bool("misses", false, "print the requests of the tuning half whose tool was not found")

// request is what a user says, with the names on /mcp of the tools that would be right for it.
type request struct {
	text  string
	right []string
}

func readRequests(t testing.TB, half string, listed []string) []request {
	text, err := os.ReadFile("testdata/" + half + ".tsv")
	testkit.Check(t, err)
	var all []request
	for line := range strings.Lines(string(text)) {
		if strings.HasPrefix(line, "#") {
			continue
		}
		words, tools, _ := strings.Cut(line, "\t")
		r := request{text: words}
		for tool := range strings.FieldsSeq(tools) {
			host, name, _ := strings.Cut(tool, "/")
			shared := catalog.Namespace(host, name, catalog.DefaultNameLength)
			if !slices.Contains(listed, shared) {
				t.Fatalf("no server has the tool %s", tool)
			}
			r.right = append(r.right, shared)
		}
		all = append(all, r)
	}
	return all
}

func search(t testing.TB, a *testkit.Agent, query string) []string {
	m := a.Do(wire.MethodCallTool, `{"name":"bridge_search_tools","arguments":{"query":%s}}`, wire.String(query))
	testkit.Check(t, m.Err())
	return testkit.Texts(m.Body.Get("structuredContent", "tools"), "name")
}

// withCorpus runs a test on a bridge that has a host for each server.
func withCorpus(t *testing.T, all map[string][]string, test func(*testing.T, *testkit.Bridge)) {
	testkit.Run(t, func(t *testing.T, b *testkit.Bridge) {
		for name, tools := range all {
			b.Host("name="+name, tools...)
		}
		test(t, b)
	})
}

func TestRealServers(t *testing.T) {
	all := corpus(t)
	t.Run("size", func(t *testing.T) { withCorpus(t, all, measureSize) })
	// These floors are what was measured, so that no change makes the search worse unnoticed.
	for half, floor := range map[string]int{"tuning": 91, "heldout": 91} {
		t.Run(half, func(t *testing.T) {
			withCorpus(t, all, func(t *testing.T, b *testkit.Bridge) { measureSearch(t, b, half, floor) })
		})
	}
}

func measureSize(t *testing.T, b *testkit.Bridge) {
	plain := b.Agent("/mcp?own=none", `{}`).Do(wire.MethodListTools, `{}`).Body.Get("tools")
	shown := b.Agent("/mcp?search=1", `{}`).Do(wire.MethodListTools, `{}`).Body.Get("tools")
	t.Logf("%d tools of %d servers take %d bytes, and %d with search=1", len(plain.Items()), len(servers), len(plain), len(shown))
	t.Log(shown.Items()[0].Get("description").Text())
	testkit.Equal(t, len(plain.Items()) >= 300 && len(shown) < 3000, true)
}

func measureSearch(t *testing.T, b *testkit.Bridge, half string, floor int) {
	a, requests := b.Agent("/mcp?search=1", `{}`), readRequests(t, half, b.Agent("/mcp", `{}`).Tools())
	first, inFive := 0, 0
	for _, r := range requests {
		found := search(t, a, r.text)
		place := slices.IndexFunc(found, func(name string) bool { return slices.Contains(r.right, name) })
		if place == 0 {
			first++
		}
		if place >= 0 {
			inFive++
		} else if *showMisses && half == "tuning" {
			t.Logf("%q needs %v, and found %v", r.text, r.right, found)
		}
	}
	t.Logf("of %d requests, %d have a right tool first and %d in the first five", len(requests), first, inFive)
	if inFive < floor {
		t.Errorf("that is fewer than %d", floor)
	}
}

// BenchmarkRanking ranks over 10,000 tools, which are copies of the real ones, for one request.
func BenchmarkRanking(b *testing.B) {
	var indexes []*toolsearch.Index
	var listed []string
	all, began := corpus(b), processorTime(b)
	for len(listed) < 10_000 {
		for host, definitions := range all {
			var tools []toolsearch.Tool
			for _, definition := range definitions {
				name := catalog.Namespace(host, wire.Raw(definition).Get("name").Text(), catalog.DefaultNameLength)
				tools = append(tools, toolsearch.Tool{Name: name, Definition: wire.Raw(definition)})
				listed = append(listed, name)
			}
			indexes = append(indexes, toolsearch.NewIndex(host, tools))
		}
	}
	requests := readRequests(b, "tuning", listed)
	runtime.GC()
	indexed := processorTime(b)
	for i := 0; b.Loop(); i++ {
		toolsearch.Search(requests[i%len(requests)].text, indexes, 5, func(toolsearch.Hit) bool { return true })
	}
	b.ReportMetric((processorTime(b)-indexed).Seconds()*1000/float64(b.N), "cpu-ms/op")
	b.ReportMetric((indexed - began).Seconds(), "cpu-s-to-index")
	b.ReportMetric(float64(len(listed)), "tools")
}

// processorTime is what this process has used so far. Unlike the clock, it does not grow with the machine's load.
func processorTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	testkit.Check(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
