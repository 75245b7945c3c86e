package limits

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mcpbridge/mcpbridge/attach"
	"github.com/mcpbridge/mcpbridge/internal/events/pattern"
	"github.com/mcpbridge/mcpbridge/internal/protocol/patternfile"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

// parsed tries a document with these fields.
func parsed(fields func(n int) string) func(*testing.T, int) string {
	return func(_ *testing.T, n int) string {
		_, err := pattern.Parse([]byte(`{"name":"p",` + fields(n) + "}"))
		return problem(err)
	}
}

// spanned tries a number of nanoseconds in the place of @.
func spanned(fields string) func(*testing.T, int) string {
	return parsed(func(n int) string { return strings.Replace(fields, "@", fmt.Sprintf(`"%dns"`, n), 1) })
}

func TestPatternDocuments(t *testing.T) {
	check(t, []edge{
		{
			name:  "bytes",
			limit: 64 * kib,
			past:  "64 KiB",
			unit:  parsed(func(n int) string { return padded(`"event":"A","description":"@"`, n-len(`{"name":"p",}`)) }),
		},
		{name: "steps", limit: 32, past: "limit of 32", unit: parsed(func(n int) string { return `"anyOf":[` + series(n, `"A#"`, ",") + "]" })},
		{name: "levels", limit: 8, past: "limit of 8", unit: parsed(func(n int) string {
			return strings.Repeat(`"anyOf":[{`, n-1) + `"event":"A"` + strings.Repeat("}]", n-1)
		})},
		{name: "a file", limit: mib, past: "1 MiB", unit: func(_ *testing.T, n int) string {
			_, err := patternfile.Read(padded("name: p\n# @\n", n))
			return problem(err)
		}},
		{name: "within", limit: int(30 * day), past: "30d", unit: spanned(`"absence":{"of":"A","within":@}`)},
		{name: "patience", limit: int(30 * day), past: "30d", unit: spanned(`"event":"A","patience":@`)},
		{name: "lateness", limit: int(day), past: "1d", unit: spanned(`"event":"A","lateness":@`)},
		{name: "clockError", limit: int(time.Hour), past: "1h", unit: spanned(`"event":"A","clockError":@`)},
		{name: "expires as a span", limit: int(366 * day), past: "366d", unit: spanned(`"event":"A","expires":@`)},
		{name: "expires as a time", limit: int(366 * day), past: "366 days", try: func(_ *testing.T, b *testkit.Bridge, n int) string {
			s, _ := subscribed(b)
			return failure(
				s.use(b, "create_pattern", `{"name":"p","event":"app.tick","expires":%s}`, wire.Marshal(time.Now().Add(time.Duration(n)))),
			)
		}},
		{
			name:  "times",
			limit: 1000,
			past:  "1000",
			unit:  parsed(func(n int) string { return fmt.Sprintf(`"count":{"of":"A","within":"1s","times":%d}`, n) }),
		},
		{
			name:  "an expression",
			limit: 4096,
			past:  "4096",
			unit:  parsed(func(n int) string { return `"event":"A","where":"` + padded("event.name == '@'", n) + `"` }),
		},
		// CEL charges a tenth of the text's length times a quarter of the regular expression's.
		{name: "its estimated cost", limit: 100_000, step: 400, past: "100000", unit: parsed(func(n int) string {
			return fmt.Sprintf(`"event":"A","where":"'%s'.matches('%s')"`, xs(1999), xs(4*n/200))
		})},
	})
}

// evaluation drives a pattern whose sources are A and B, in that order.
type evaluation struct {
	*pattern.Evaluator
	position int64
}

const aThenNoB = `"notFollowedBy":{"first":"A","then":"B","within":"1h"}`

func evaluate(t *testing.T, fields string) *evaluation {
	p, err := pattern.Parse([]byte(`{"name":"p","lateness":0,"clockError":0,` + fields + "}"))
	testkit.Check(t, err)
	return &evaluation{Evaluator: pattern.New(p, "id", time.Now())}
}

func (e *evaluation) events(source, count int, data string) *evaluation {
	raw := wire.Raw(data)
	for range count {
		e.position++
		at := time.Now().Add(time.Duration(e.position))
		e.Event(source, pattern.Input{ID: "e", Position: e.position, Time: at, Received: at, Data: raw})
	}
	return e
}

// gaps gives B gaps of a second, which are named by their numbers.
func (e *evaluation) gaps(count int) *evaluation {
	for i := range count {
		start := time.Now().Add(time.Duration(2*i+1) * time.Second)
		e.Gap(1, pattern.Gap{ID: fmt.Sprint(i), Cause: "truncated", Start: start, End: start.Add(time.Second)})
	}
	return e
}

// end proves both sources complete but for their gaps, and returns the first outcome.
func (e *evaluation) end(sources int) pattern.Outcome {
	later := time.Now().Add(2 * time.Hour)
	for source := range sources {
		e.Proof(source, later)
	}
	return append(e.Advance(later), pattern.Outcome{Outcome: "none"})[0]
}

func unmatched(o pattern.Outcome) string {
	return unless(o.Outcome == "matched", "%s", wire.Marshal(o.Doubts))
}

func TestPatternEvaluation(t *testing.T) {
	check(t, []edge{
		// CEL charges a tenth of the text's length times a tenth of the part's.
		{name: "cost on one event", limit: 100_000, step: 100, past: "budget", unit: func(t *testing.T, n int) string {
			return unmatched(evaluate(t, `"event":"A","where":"event.data.x.contains('`+xs(100)+`')"`).events(0, 1, `{"x":"`+xs(n)+`"}`).end(1))
		}},
		{name: "a key, with its quotes", limit: 1024, past: "cel_error", unit: func(t *testing.T, n int) string {
			return unmatched(evaluate(t, `"event":"A","by":"event.data.x"`).events(0, 1, `{"x":`+padded(`"@"`, n)+`}`).end(1))
		}},
		{name: "bytes held", limit: 128 * mib, past: "budget_exceeded", unit: func(t *testing.T, n int) string {
			const each, overhead = 128 * kib, 400 + len("e")
			e := evaluate(t, aThenNoB).events(0, 1023, padded(`{"x":"@"}`, each-overhead)).events(0, 1, padded(`{"x":"@"}`, n-1023*each-overhead))
			var kinds string
			for _, o := range e.Advance(time.Now()) {
				kinds += o.Outcome
			}
			return kinds
		}},
		{name: "gaps that can be repaired", limit: 1024, past: "truncated", unit: func(t *testing.T, n int) string {
			e := evaluate(t, aThenNoB).events(0, 1, `{}`).gaps(n)
			for i := range n {
				e.Repair(1, fmt.Sprint(i))
			}
			return unmatched(e.end(2))
		}},
		{name: "events of an outcome", limit: 100, past: "1 omitted", unit: func(t *testing.T, n int) string {
			o := evaluate(t, fmt.Sprintf(`"count":{"of":"A","within":"1s","times":%d}`, n)).events(0, n, `{}`).end(1)
			return unless(len(o.Events) == n, "%d omitted", o.Omitted)
		}},
		{name: "data of an outcome", limit: 64 * kib, past: "left out", unit: func(t *testing.T, n int) string {
			o := evaluate(t, `"count":{"of":"A","within":"1s","times":2}`).events(0, 1, `{}`).events(0, 1, padded(`{"x":"@"}`, n-2)).end(1)
			return unless(o.Events[1].Data != nil, "left out")
		}},
		{name: "doubts of an outcome", limit: 16, past: "1 lost", unit: func(t *testing.T, n int) string {
			return lost(n, len(evaluate(t, aThenNoB).events(0, 1, `{}`).gaps(n).end(2).Doubts))
		}},
	})
}

// use calls one of the bridge's own tools, in the session s.
func (s *source) use(b *testkit.Bridge, tool, arguments string, args ...any) *wire.Message {
	return s.confirm(b.Sessionless("/mcp?session=s").Start(call, `{"name":"bridge_%s","arguments":%s}`, tool, fmt.Sprintf(arguments, args...)))
}

// inspected creates a pattern, lets things happen, and returns what inspecting it shows.
func inspected(t *testing.T, b *testkit.Bridge, fields string, happen func(*source)) wire.Raw {
	s, _ := subscribed(b)
	wait(int(time.Minute))
	testkit.Equal(t, failure(s.use(b, "create_pattern", `{"name":"p",%s}`, fields)), "")
	happen(s)
	wait(int(time.Second))
	return s.use(b, "inspect_pattern", `{"name":"p"}`).Body.Get("structuredContent")
}

func TestPatternsOnTheBridge(t *testing.T) {
	const each, dryRun = `"event":"app.tick"`, `{"name":"bridge_dry_run_pattern","arguments":{"pattern":{"name":"p",%s}}}`
	emptyLog := attach.Options{Events: attach.EventOptions{Retain: time.Minute}} // one that holds anything is trimmed each minute
	check(t, []edge{
		{
			name:     "time since a pattern ended",
			limit:    int(7 * day),
			step:     moment,
			past:     "no pattern",
			settings: emptyLog,
			try: func(_ *testing.T, b *testkit.Bridge, n int) string {
				s, _ := subscribed(b)
				s.use(b, "create_pattern", `{"name":"p","once":true,%s}`, each)
				s.emit(1, `{}`)
				s.Leave()
				wait(n)
				return failure(b.Sessionless("/mcp?session=s").Do(call, `{"name":"bridge_inspect_pattern","arguments":{"name":"p"}}`))
			},
		},
		{name: "outcomes shown", limit: 20, past: "1 lost", try: func(t *testing.T, b *testkit.Bridge, n int) string {
			return lost(n, len(inspected(t, b, each, func(s *source) { s.emit(n, `{}`) }).Get("outcomes").Items()))
		}},
		{name: "pending attempts shown", limit: 20, past: "1 lost", try: func(t *testing.T, b *testkit.Bridge, n int) string {
			const waiting = `"sequence":["app.tick",{"event":"app.tick","where":"has(event.data.n)"}],"within":"1h"`
			return lost(n, len(inspected(t, b, waiting, func(s *source) { s.emit(n, `{}`) }).Get("pending").Items()))
		}},
		{name: "gaps shown", limit: 20, past: "1 lost", try: func(t *testing.T, b *testkit.Bridge, n int) string {
			return lost(n, len(inspected(t, b, each, func(s *source) {
				for range n - 1 { // the time before the subscription is one too
					s.push("active", `"cursor":"c","truncated":true`)
					synctest.Wait()
				}
			}).Get("sources").Items()[0].Get("gaps").Items()))
		}},
		{name: "events on a timeline", limit: 500, past: "1 lost", try: func(t *testing.T, b *testkit.Bridge, n int) string {
			inspected(t, b, each+`,"where":"has(event.data.n)"`, func(s *source) { s.emit(n, `{}`) })
			get := func(path string) wire.Raw {
				return wire.Raw(b.Request(http.MethodGet, "/api/console/patterns"+path, "", "Authorization", "Bearer "+b.Pass()).Body())
			}
			return lost(n, len(get("/" + get("").Items()[0].Get("id").Text()).Get("sources").Items()[0].Get("timeline").Items()))
		}},
		{name: "dry runs at once", limit: 4, past: "4 dry runs", try: func(_ *testing.T, b *testkit.Bridge, n int) string {
			attachSource(b, "app", tick).holdUp()
			var last *testkit.Stream
			for range n {
				last = b.Sessionless("/mcp").Start(call, dryRun, each)
				synctest.Wait()
			}
			return failure(last.Next())
		}},
		{
			name:     "seconds of a dry run",
			limit:    30,
			step:     1,
			past:     "30s",
			settings: rarePings,
			try: func(_ *testing.T, b *testkit.Bridge, n int) string {
				var sources []*source
				for i := range n {
					sources = append(sources, attachSource(b, fmt.Sprint("h", i), tick))
				}
				var s *testkit.Stream
				for i, source := range sources { // each keeps it waiting for almost a second
					source.holdUp()
					if i == 0 {
						s = b.Sessionless("/mcp").Start(call, dryRun, `"anyOf":[`+series(n, `"h#.tick"`, ",")+"]")
					}
					wait(int(time.Second) - moment)
				}
				return failure(s.Next())
			},
		},
		{name: "outcomes of a dry run", limit: 100, past: "1 lost", try: func(t *testing.T, b *testkit.Bridge, n int) string {
			s, _ := subscribed(b)
			s.emit(n, `{}`)
			found := b.Sessionless("/mcp").Do(call, dryRun, each).Body.Get("structuredContent")
			testkit.Equal(t, string(found.Get("counts", "matched")), fmt.Sprint(n))
			return lost(n, len(found.Get("outcomes").Items()))
		}},
		{name: "events of a repair", limit: 10_000, past: "10000", try: func(t *testing.T, b *testkit.Bridge, n int) string {
			source := inspected(t, b, each+`,"once":true`, func(*source) {}).Get("sources").Items()[0]
			s := b.Request(http.MethodPost, "/api/gaps/"+source.Get("gaps").Items()[0].Get("id").Text()+"/repair",
				fmt.Sprintf(`{"expectedCompletenessRevision":%s,"events":[%s]}`, source.Get("completenessRevision"),
					series(n, `{"eventId":"#","timestamp":"1999-01-01T00:00:00Z","data":{}}`, ",")))
			return unless(s.Status() == http.StatusOK, "%s", s.Body())
		}},
	})
}
