package activity

import (
	"regexp"
	"slices"
	"strings"

	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

const (
	outcomeRunning   = "running"
	outcomeToolError = "tool_error"
	outcomeHostError = "error"
)

var (
	word     = regexp.MustCompile(`^[a-z_]{1,64}$`)
	noErrors = []string{outcomeRunning, "ok", outcomeToolError, "input_required"}
)

// Outcome returns the [Call.Outcome] of a response.
func Outcome(m *wire.Message) string {
	switch {
	case m.Error != nil:
		// A host can give a reason too, as bridge-client does, but not one that hides that the call failed.
		reason := m.Error.Get("data", "reason").Text()
		if m.Error.Get("data", "ran").Exists() && word.MatchString(reason) && !slices.Contains(noErrors, reason) {
			return reason
		}
		return outcomeHostError
	case m.Body.Get("isError").IsTrue():
		return outcomeToolError
	case m.Body.Get("resultType").Text() == "input_required":
		return "input_required"
	}
	return "ok"
}

// Failure is what the response to a call says of why it failed.
type Failure struct {
	// Code is that of a JSON-RPC error.
	Code int64 `json:"code,omitempty"`
	// Message explains an error of the bridge's.
	Message string `json:"message,omitempty"`
	// HostError is what a tool or its host has said. It may be private, so a console gets it only if it asks.
	HostError string `json:"hostError,omitempty"`
}

// failureOf returns the zero value for a response that is no failure.
func failureOf(m *wire.Message, outcome string) Failure {
	if outcome == outcomeToolError {
		return Failure{HostError: toolErrorText(m.Body)}
	}
	if m.Error == nil {
		return Failure{}
	}
	code, _ := m.Error.Get("code").Int()
	said := m.Error.Get("message").Text()
	if outcome != outcomeHostError {
		return Failure{Code: code, Message: cut(said, maxText)}
	}
	if data := m.Error.Get("data"); data.Exists() {
		said = cut(said, MaxError) + "\n" + cutJSON(data, MaxError)
	}
	return Failure{Code: code, HostError: cut(said, MaxError)}
}

// toolErrorText returns the text blocks of a tool's result, or its structured content if it has none.
func toolErrorText(result wire.Object) string {
	var texts []string
	size := 0
	for _, block := range result.Get("content").Items() {
		if text := block.Get("text").Text(); text != "" {
			texts = append(texts, cut(text, MaxError))
			size += len(text)
		}
		if size > MaxError {
			break
		}
	}
	if texts == nil {
		return cutJSON(result.Get("structuredContent"), MaxError)
	}
	return cut(strings.Join(texts, "\n"), MaxError)
}

// cutJSON is [cut] for JSON, of which it copies no more than it needs.
func cutJSON(value wire.Raw, limit int) string {
	return cut(string(value[:min(len(value), limit+1)]), limit)
}
