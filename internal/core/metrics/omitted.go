//go:build mcpbridge_omit_metrics

package metrics

import "net/http"

// discard stands in for every kind of metric in a program that is built without Prometheus.
type discard struct{}

func (*discard) WithLabelValues(...string) *discard { return nil }
func (*discard) Inc()                               {}
func (*discard) Add(float64)                        {}
func (*discard) Observe(float64)                    {}

type (
	// Counter counts nothing.
	Counter = *discard
	// CounterVec counts nothing.
	CounterVec = discard

	histogramVec = discard
)

type registry struct{}

func newRegistry() registry { return registry{} }

func (registry) Counter(_, _ string, _ ...string) *CounterVec     { return nil }
func (registry) Gauge(_, _ string, _ func() int64)                {}
func (registry) Total(_, _ string, _ func() int64)                {}
func (registry) durations(_, _ string, _ ...string) *histogramVec { return nil }

func (registry) Handler() http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, "this program was built with the tag mcpbridge_omit_metrics", http.StatusNotImplemented)
	})
}
