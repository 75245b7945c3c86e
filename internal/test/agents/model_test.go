//go:build agents && linux

package agents

import (
	"cmp"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// modelAPI is the part of a model's HTTP API that an agent needs to call tools.
type modelAPI interface {
	// serves reports whether path is that of a request for the model's next step.
	serves(path string) bool
	// tools returns the definition of each tool that a request offers, by name.
	tools(request wire.Raw) map[string]wire.Raw
	// lastResult returns the text of the latest tool result in a request.
	lastResult(request wire.Raw) string
	// events returns the data of the server-sent events that make up a reply.
	events(r reply) []string
}

// reply is the model's step: a call of a tool or, if tool is empty, the end of its turn.
type reply struct{ id, tool, arguments string }

// modelRequest is a request that waits for the test to reply.
type modelRequest struct {
	body  wire.Raw
	reply chan<- reply
}

// startModel serves an API until the test ends, and hands over each request that offers tools.
// Others, such as one for the conversation's title, get some text.
func startModel(t *testing.T, api modelAPI) (url string, requests <-chan modelRequest) {
	pending := make(chan modelRequest)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		if err != nil || r.Method != http.MethodPost || !api.serves(r.URL.Path) {
			http.NotFound(w, r)
			return
		}
		w.Header().Set("Content-Type", "text/event-stream")
		w.(http.Flusher).Flush()
		var step reply
		if len(api.tools(body)) > 0 {
			replies := make(chan reply, 1)
			select {
			case pending <- modelRequest{body, replies}:
			case <-t.Context().Done():
				return
			}
			select {
			case step = <-replies:
			case <-t.Context().Done():
				return
			}
		}
		for _, data := range api.events(step) {
			if name := wire.Raw(data).Get("type").Text(); name != "" {
				fmt.Fprintf(w, "event: %s\n", name)
			}
			fmt.Fprintf(w, "data: %s\n\n", data)
		}
	}))
	t.Cleanup(server.Close)
	return server.URL, pending
}

// textOf returns a string, or the text of a list of content blocks.
func textOf(content wire.Raw) string {
	text := content.Text()
	for _, block := range content.Items() {
		text += block.Get("text").Text()
	}
	return text
}

// anthropicAPI is the Messages API, which Claude Code and opencode use.
type anthropicAPI struct{}

func (anthropicAPI) serves(path string) bool { return path == "/v1/messages" }

func (anthropicAPI) tools(request wire.Raw) map[string]wire.Raw {
	tools := map[string]wire.Raw{}
	for _, tool := range request.Get("tools").Items() {
		tools[tool.Get("name").Text()] = tool
	}
	return tools
}

func (anthropicAPI) lastResult(request wire.Raw) (text string) {
	for _, message := range request.Get("messages").Items() {
		for _, block := range message.Get("content").Items() {
			if block.Get("type").Text() == "tool_result" {
				text = textOf(block.Get("content"))
			}
		}
	}
	return text
}

func (anthropicAPI) events(r reply) []string {
	block, delta, stop := `{"type":"text","text":""}`, `{"type":"text_delta","text":"Done."}`, "end_turn"
	if r.tool != "" {
		block = fmt.Sprintf(`{"type":"tool_use","id":"toolu_%s","name":%q,"input":{}}`, r.id, r.tool)
		delta = fmt.Sprintf(`{"type":"input_json_delta","partial_json":%s}`, wire.String(r.arguments))
		stop = "tool_use"
	}
	const usage = `"usage":{"input_tokens":1,"output_tokens":1}`
	return []string{
		`{"type":"message_start","message":{"id":"msg_` + r.id + `","type":"message","role":"assistant",` +
			`"model":"mock","content":[],` + usage + `}}`,
		`{"type":"content_block_start","index":0,"content_block":` + block + `}`,
		`{"type":"content_block_delta","index":0,"delta":` + delta + `}`,
		`{"type":"content_block_stop","index":0}`,
		`{"type":"message_delta","delta":{"stop_reason":"` + stop + `"},` + usage + `}`,
		`{"type":"message_stop"}`,
	}
}

// openAIAPI is the Responses API, which Codex uses. It groups the tools of a server in a namespace.
type openAIAPI struct{}

// namespaceSeparator joins a namespace and a tool into one name, within these tests.
const namespaceSeparator = "/"

func (openAIAPI) serves(path string) bool { return path == "/v1/responses" }

func (openAIAPI) tools(request wire.Raw) map[string]wire.Raw {
	tools := map[string]wire.Raw{}
	for _, tool := range request.Get("tools").Items() {
		name := tool.Get("name").Text()
		tools[name] = tool
		for _, member := range tool.Get("tools").Items() {
			tools[name+namespaceSeparator+member.Get("name").Text()] = member
		}
	}
	return tools
}

func (openAIAPI) lastResult(request wire.Raw) (text string) {
	for _, item := range request.Get("input").Items() {
		if item.Get("type").Text() == "function_call_output" {
			text = textOf(item.Get("output"))
		}
	}
	return text
}

func (openAIAPI) events(r reply) []string {
	item := `{"type":"message","role":"assistant","content":[{"type":"output_text","text":"Done."}]}`
	if r.tool != "" {
		namespace, name, _ := strings.Cut(r.tool, namespaceSeparator)
		item = fmt.Sprintf(`{"type":"function_call","call_id":"call_%s","namespace":%q,"name":%q,"arguments":%s}`,
			r.id, namespace, name, wire.String(r.arguments))
	}
	return []string{
		`{"type":"response.output_item.done","item":` + item + `}`,
		`{"type":"response.completed","response":{"id":"resp_` + r.id + `"}}`,
	}
}

// geminiAPI is the API of Gemini CLI.
type geminiAPI struct{}

func (geminiAPI) serves(path string) bool { return strings.HasSuffix(path, ":streamGenerateContent") }

func (geminiAPI) tools(request wire.Raw) map[string]wire.Raw {
	tools := map[string]wire.Raw{}
	for _, group := range request.Get("tools").Items() {
		for _, tool := range group.Get("functionDeclarations").Items() {
			tools[tool.Get("name").Text()] = tool
		}
	}
	return tools
}

func (geminiAPI) lastResult(request wire.Raw) string {
	for _, content := range slices.Backward(request.Get("contents").Items()) {
		for _, part := range content.Get("parts").Items() {
			if response := part.Get("functionResponse", "response"); response.Exists() {
				return cmp.Or(response.Get("output").Text(), response.Get("error").Text())
			}
		}
	}
	return ""
}

func (geminiAPI) events(r reply) []string {
	part := `{"text":"Done."}`
	if r.tool != "" {
		part = fmt.Sprintf(`{"functionCall":{"name":%q,"args":%s}}`, r.tool, r.arguments)
	}
	return []string{`{"candidates":[{"content":{"role":"model","parts":[` + part + `]},"finishReason":"STOP"}]}`}
}
