package bench

import (
	"bufio"
	"bytes"
	"fmt"
	"net/http"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"golang.org/x/sync/errgroup"

	"github.com/mcpbridge/mcpbridge/attach"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
	"github.com/mcpbridge/mcpbridge/socketclient"
)

type numbered struct {
	N    int    `json:"n"`
	Text string `json:"text"`
}

// pipeline is one host's events, through a log on disk, to subscribers on HTTP.
type pipeline struct {
	b       *testing.B
	url     string
	emitter *socketclient.Emitter[numbered]
	emitted int
}

func startPipeline(b *testing.B) *pipeline {
	server := mcp.NewServer(&mcp.Implementation{Name: "source"}, nil)
	emitter := socketclient.AddEvent(server, socketclient.EventType[any, numbered]{Name: "n", Replay: 100_000})
	return &pipeline{b: b, emitter: emitter, url: startBridged(b, server, attach.Options{Data: b.TempDir()})}
}

type subscriber struct {
	lines *bufio.Reader
	seen  int
}

func (p *pipeline) subscribe() *subscriber {
	r, err := http.NewRequestWithContext(p.b.Context(), http.MethodPost, p.url, strings.NewReader(fmt.Sprintf(
		`{"jsonrpc":"2.0","id":1,"method":"events/stream","params":{"name":"app.n","_meta":{%q:%q,%q:{}}}}`,
		wire.MetaVersion,
		wire.Stateless,
		wire.MetaCapabilities,
	)))
	testkit.Check(p.b, err)
	r.Header = http.Header{
		"Content-Type": {"application/json"}, "Accept": {"text/event-stream"},
		"Mcp-Protocol-Version": {wire.Stateless}, "Mcp-Method": {wire.MethodStreamEvents}, "Mcp-Name": {"app.n"},
	}
	response, err := new(withToken).RoundTrip(r) //nolint:bodyclose // it ends with the context
	testkit.Check(p.b, err)
	return &subscriber{bufio.NewReader(response.Body), p.emitted}
}

// round emits events, and waits until each subscriber has had each of them, in order.
func (p *pipeline) round(count, size int, subscribers ...*subscriber) {
	for range count {
		p.emitted++
		testkit.Check(p.b, p.emitter.Emit(numbered{p.emitted, strings.Repeat("x", size)}))
	}
	var group errgroup.Group
	for _, s := range subscribers {
		group.Go(func() error {
			for s.seen < p.emitted {
				line, err := s.lines.ReadBytes('\n')
				if err != nil {
					return err
				}
				if !bytes.Contains(line, []byte(wire.MethodEvent+`"`)) {
					continue
				}
				s.seen++
				if !bytes.Contains(line, fmt.Appendf(nil, `"n":%d,`, s.seen)) {
					return fmt.Errorf("event %d is %.200s", s.seen, line)
				}
			}
			return nil
		})
	}
	testkit.Check(p.b, group.Wait())
}

func BenchmarkEventsDurable(b *testing.B) {
	p := startPipeline(b)
	s := p.subscribe()
	for b.Loop() {
		p.round(sized(20_000, 100), 64, s)
	}
	b.ReportMetric(float64(p.emitted)/b.Elapsed().Seconds(), "events/s")
}

func BenchmarkEventsToAThousand(b *testing.B) {
	p := startPipeline(b)
	var subscribers []*subscriber
	for range sized(1000, 3) {
		subscribers = append(subscribers, p.subscribe())
	}
	for _, burst := range []int{1, 100} {
		b.Run(fmt.Sprint("burst=", burst), func(b *testing.B) {
			for b.Loop() {
				p.round(burst, 64, subscribers...)
			}
			b.ReportMetric(float64(b.N*burst*len(subscribers))/b.Elapsed().Seconds(), "deliveries/s")
		})
	}
}

func (p *pipeline) medianLatency(s *subscriber) {
	var times []time.Duration
	for p.b.Loop() {
		time.Sleep(5 * time.Millisecond) // so that all has come to rest
		began := time.Now()
		p.round(1, 64, s)
		times = append(times, time.Since(began))
	}
	slices.Sort(times)
	p.b.ReportMetric(0, "ns/op")
	p.b.ReportMetric(times[len(times)/2].Seconds()*1000, "median-ms")
}

func BenchmarkEventsLatency(b *testing.B) {
	p := startPipeline(b)
	p.medianLatency(p.subscribe())
}

// BenchmarkEventsBesideStalled passes 200 MB by 100 subscribers that read nothing.
func BenchmarkEventsBesideStalled(b *testing.B) {
	heap := func() float64 {
		var m runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&m)
		return float64(m.HeapAlloc)
	}
	p := startPipeline(b)
	s := p.subscribe()
	flood := func(rounds int) {
		for range sized(rounds, 1) {
			p.round(100, 10_000, s)
		}
	}
	flood(80) // fills the host's own buffer
	before := heap()
	for range sized(100, 2) {
		p.subscribe()
	}
	flood(200)
	held := heap() - before
	p.medianLatency(s)
	b.ReportMetric(held/100/1024, "KiB/stalled")
}
