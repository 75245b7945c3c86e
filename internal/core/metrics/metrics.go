// Package metrics counts what a node does, for Prometheus. No label takes a value that a peer chose.
package metrics

import (
	"cmp"
	"net/http"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

var (
	methods = known(`initialize server/discover ping tools/list tools/call prompts/list prompts/get resources/list resources/templates/list
		resources/read resources/subscribe resources/unsubscribe completion/complete logging/setLevel subscriptions/listen
		tasks/get tasks/result tasks/list tasks/cancel tasks/update events/list events/poll events/stream events/subscribe events/unsubscribe`)
	outcomes = known(`ok tool_error input_required error forbidden busy rate_limited draining not_connected not_claimed unknown_tool
		timeout cancelled connection_lost unresponsive agent_slow too_large storage unknown_method unknown_event invalid_params
		ambiguous_location pinned_host_gone missing_capability`)
)

func known(words string) map[string]string {
	set := map[string]string{}
	for word := range strings.FieldsSeq(words) {
		set[word] = word
	}
	return set
}

// Metrics is safe for concurrent use.
type Metrics struct {
	// Refusals is by the name of a limit.
	Refusals *prometheus.CounterVec
	Events   prometheus.Counter
	// Gaps is by cause.
	Gaps *prometheus.CounterVec
	// Deliveries is by "ok" or the category of a failure.
	Deliveries    *prometheus.CounterVec
	StorageErrors prometheus.Counter

	registry *prometheus.Registry
	requests *prometheus.CounterVec
	seconds  *prometheus.HistogramVec
}

// New returns metrics with a registry of their own.
func New() *Metrics {
	m := &Metrics{registry: prometheus.NewRegistry()}
	m.registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	m.requests = m.Counter("requests_total", "Requests of agents that were answered.", "method", "outcome")
	m.seconds = promauto.With(m.registry).NewHistogramVec(prometheus.HistogramOpts{
		Namespace: "mcpbridge", Name: "request_duration_seconds", Help: "How long requests of agents took.",
		Buckets: prometheus.ExponentialBuckets(0.001, 4, 10),
	}, []string{"method"})
	m.Refusals = m.Counter("limit_refusals_total", "What was refused at a limit.", "limit")
	m.Events = m.Counter("events_total", "Events that were stored.").WithLabelValues()
	m.Gaps = m.Counter("gaps_total", "Gaps that were stored.", "cause")
	m.Deliveries = m.Counter("webhook_attempts_total", "Attempts to deliver to a webhook.", "outcome")
	m.StorageErrors = m.Counter("storage_errors_total", "Failures of the database.").WithLabelValues()
	startAtZero(m.Refusals, "sockets sessions calls subscriptions request_rate attach_rate")
	startAtZero(m.Gaps, "not_subscribed truncated instance_changed no_replay event_refused")
	startAtZero(m.Deliveries, "ok timeout tls_error connection_refused http_4xx http_5xx")
	return m
}

// startAtZero lets an alert see the first of something: a series that begins at one has not risen.
func startAtZero(counters *prometheus.CounterVec, values string) {
	for value := range strings.FieldsSeq(values) {
		counters.WithLabelValues(value)
	}
}

// Counter adds a counter.
func (m *Metrics) Counter(name, help string, labels ...string) *prometheus.CounterVec {
	return promauto.With(m.registry).NewCounterVec(prometheus.CounterOpts{Namespace: "mcpbridge", Name: name, Help: help}, labels)
}

// Gauge adds a gauge that is read at each scrape.
func (m *Metrics) Gauge(name, help string, read func() int64) {
	promauto.With(m.registry).NewGaugeFunc(prometheus.GaugeOpts{Namespace: "mcpbridge", Name: name, Help: help}, func() float64 { return float64(read()) })
}

// Total adds a counter that is read at each scrape.
func (m *Metrics) Total(name, help string, read func() int64) {
	promauto.With(m.registry).NewCounterFunc(prometheus.CounterOpts{Namespace: "mcpbridge", Name: name, Help: help}, func() float64 { return float64(read()) })
}

// Request counts an answered request.
func (m *Metrics) Request(method, outcome string, took time.Duration) {
	method = cmp.Or(methods[method], "other")
	m.requests.WithLabelValues(method, cmp.Or(outcomes[outcome], "other")).Inc()
	m.seconds.WithLabelValues(method).Observe(took.Seconds())
}

// Handler serves the metrics.
func (m *Metrics) Handler() http.Handler {
	return promhttp.HandlerFor(m.registry, promhttp.HandlerOpts{})
}
