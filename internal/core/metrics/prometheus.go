//go:build !mcpbridge_omit_metrics

package metrics

import (
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

const namespace = "mcpbridge"

type (
	// Counter is a number that only grows.
	Counter = prometheus.Counter
	// CounterVec holds one [Counter] for each combination of labels.
	CounterVec = prometheus.CounterVec

	histogramVec = prometheus.HistogramVec
)

// registry holds the metrics that one node serves.
type registry struct{ collected *prometheus.Registry }

func newRegistry() registry {
	r := registry{prometheus.NewRegistry()}
	r.collected.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return r
}

// Counter adds a counter.
func (r registry) Counter(name, help string, labels ...string) *CounterVec {
	return promauto.With(r.collected).NewCounterVec(prometheus.CounterOpts{Namespace: namespace, Name: name, Help: help}, labels)
}

// Gauge adds a gauge that is read at each scrape.
func (r registry) Gauge(name, help string, read func() int64) {
	options := prometheus.GaugeOpts{Namespace: namespace, Name: name, Help: help}
	promauto.With(r.collected).NewGaugeFunc(options, func() float64 { return float64(read()) })
}

// Total adds a counter that is read at each scrape.
func (r registry) Total(name, help string, read func() int64) {
	options := prometheus.CounterOpts{Namespace: namespace, Name: name, Help: help}
	promauto.With(r.collected).NewCounterFunc(options, func() float64 { return float64(read()) })
}

// durations adds a histogram of seconds, with buckets from a millisecond to over four minutes.
func (r registry) durations(name, help string, labels ...string) *histogramVec {
	options := prometheus.HistogramOpts{Namespace: namespace, Name: name, Help: help, Buckets: prometheus.ExponentialBuckets(0.001, 4, 10)}
	return promauto.With(r.collected).NewHistogramVec(options, labels)
}

// Handler serves the metrics.
func (r registry) Handler() http.Handler {
	return promhttp.HandlerFor(r.collected, promhttp.HandlerOpts{})
}
