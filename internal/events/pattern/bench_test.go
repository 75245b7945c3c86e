package pattern

import (
	"fmt"
	"runtime"
	"strconv"
	"testing"
	"time"
)

const deployUnhealthy = `{"name":"p","by":"event.data.service","notFollowedBy":{
	"first":{"event":"deploy","as":"deploy","where":"%s"},
	"then":{"event":"health","where":"event.data.version == deploy.data.version"},"within":"%s"}}`

const isProd = "event.data.env == 'prod'"

func deployment(n, service int, when time.Time) Input {
	data := fmt.Appendf(nil, `{"service":"service-%d","env":"prod","version":%d}`, service, service)
	return Input{ID: "event-" + strconv.Itoa(n), Position: int64(n), Time: when, Received: when, Data: data}
}

// BenchmarkEvents gives each pattern its own two sources, and judges after every event. One deploy in
// ten gets no health check, and so matches. The idle keys have windows that stay open throughout.
func BenchmarkEvents(b *testing.B) {
	for _, load := range []struct {
		name               string
		patterns, idleKeys int
		where              string
	}{
		{"1,000 patterns", 1000, 0, isProd},
		{"1,000 patterns with a regular expression", 1000, 0, "event.data.env.matches('^pro')"},
		{"9,000 idle patterns more", 10_000, 0, isProd},
		{"one pattern", 1, 0, isProd},
		{"100,000 idle keys more", 1, 100_000, isProd},
	} {
		b.Run(load.name, func(b *testing.B) {
			const busy = 1000
			evaluators := make([]*Evaluator, load.patterns)
			for i := range evaluators {
				evaluators[i] = New(parse(b, fmt.Sprintf(deployUnhealthy, load.where, "10s")), strconv.Itoa(i), epoch)
			}
			for key := range load.idleKeys {
				idle := deployment(-key, 1000+key, epoch.Add(10*MaxLifetime))
				evaluators[0].Event(0, Input{ID: idle.ID, Time: idle.Time, Received: idle.Time, Data: idle.Data, Repair: true})
			}
			evaluators[0].Advance(epoch)
			n, matches, active := 0, 0, min(busy, load.patterns)
			for b.Loop() {
				e, turn := evaluators[n%active], n/active
				now, service := epoch.Add(time.Duration(turn)*time.Second), turn/2%100
				if turn%2 == 1 && service%10 == 0 {
					service = 100
				}
				e.Event(turn%2, deployment(n, service, now))
				matches += len(e.Advance(now))
				n++
			}
			if want := (n - 20*active) / 20; matches < want-active {
				b.Fatalf("got %d matches, want about %d", matches, want)
			}
			b.ReportMetric(float64(n)/b.Elapsed().Seconds(), "events/s")
		})
	}
}

func BenchmarkOpenWindows(b *testing.B) {
	const windows = 100_000
	heap := func() float64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return float64(stats.HeapInuse)
	}
	for b.Loop() {
		before := heap()
		e := New(parse(b, fmt.Sprintf(deployUnhealthy, isProd, "1h")), "id", epoch)
		for i := range windows {
			e.Event(0, deployment(i, i, milli(i)))
			e.Advance(milli(i))
		}
		b.ReportMetric((heap()-before)/1e6, "MB")
		count, _ := e.Pending(0)
		equal(b, count, windows)
	}
}
