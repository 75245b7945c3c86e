// Package metrics counts what a node does, for Prometheus. [New] lists the metrics. No label takes a value that a
// peer chose, so the number of series is bounded.
//
// The build tag mcpbridge_omit_metrics replaces prometheus.go with omitted.go, which counts nothing.
package metrics

import (
	"cmp"
	"strings"
	"time"
)

// These are the values that the labels of a request may take. Any other is counted as "other".
var (
	methods = known(`initialize server/discover ping tools/list tools/call prompts/list prompts/get resources/list resources/templates/list
		resources/read resources/subscribe resources/unsubscribe completion/complete logging/setLevel subscriptions/listen
		tasks/get tasks/result tasks/list tasks/cancel tasks/update events/list events/poll events/stream events/subscribe events/unsubscribe`)
	outcomes = known(`ok tool_error input_required error forbidden busy rate_limited draining not_connected not_claimed unknown_tool
		timeout cancelled connection_lost unresponsive agent_slow too_large storage unknown_method unknown_event invalid_params
		ambiguous_location pinned_host_gone missing_capability memory_limit`)
)

func known(words string) map[string]string {
	set := map[string]string{}
	for word := range strings.FieldsSeq(words) {
		set[word] = word
	}
	return set
}

// Metrics holds one node's metrics. It is safe for concurrent use.
type Metrics struct {
	// Refusals is by the name of a limit.
	Refusals *CounterVec
	Events   Counter
	// Gaps is by cause.
	Gaps *CounterVec
	// Deliveries is by "ok" or the category of a failure.
	Deliveries    *CounterVec
	StorageErrors Counter

	registry
	requests *CounterVec
	seconds  *histogramVec
}

// New returns metrics with a registry of their own.
func New() *Metrics {
	m := &Metrics{registry: newRegistry()}
	m.requests = m.Counter("requests_total", "Requests of agents that were answered.", "method", "outcome")
	m.seconds = m.durations("request_duration_seconds", "How long requests of agents took.", "method")
	m.Refusals = m.Counter("limit_refusals_total", "What was refused at a limit.", "limit")
	m.Events = m.Counter("events_total", "Events that were stored.").WithLabelValues()
	m.Gaps = m.Counter("gaps_total", "Gaps that were stored.", "cause")
	m.Deliveries = m.Counter("webhook_attempts_total", "Attempts to deliver to a webhook.", "outcome")
	m.StorageErrors = m.Counter("storage_errors_total", "Failures of the database.").WithLabelValues()
	startAtZero(m.Refusals, "sockets sessions calls subscriptions request_rate attach_rate memory")
	startAtZero(m.Gaps, "not_subscribed truncated instance_changed no_replay event_refused")
	startAtZero(m.Deliveries, "ok timeout tls_error connection_refused http_4xx http_5xx")
	return m
}

// startAtZero creates some series at zero. An alert on a rise would miss a series that begins at one.
func startAtZero(counters *CounterVec, values string) {
	for value := range strings.FieldsSeq(values) {
		counters.WithLabelValues(value)
	}
}

// Request counts an answered request.
func (m *Metrics) Request(method, outcome string, took time.Duration) {
	method = cmp.Or(methods[method], "other")
	m.requests.WithLabelValues(method, cmp.Or(outcomes[outcome], "other")).Inc()
	m.seconds.WithLabelValues(method).Observe(took.Seconds())
}
