package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

const modelTimeout = 5 * time.Minute

// model gives the next message of a conversation.
type model interface {
	complete(ctx context.Context, messages []message, tools []*mcp.Tool) (message, error)
	// describe tells the user what answers.
	describe() string
}

// message has the form of OpenAI's chat completions.
type message struct {
	Role       string     `json:"role"`
	Content    string     `json:"content"`
	ToolCalls  []toolCall `json:"tool_calls,omitempty"`
	ToolCallID string     `json:"tool_call_id,omitempty"`
}

type toolCall struct {
	ID       string       `json:"id"`
	Type     string       `json:"type"`
	Function functionCall `json:"function"`
}

type functionCall struct {
	Name      string `json:"name"`
	Arguments string `json:"arguments"` // a JSON object
}

func modelFromEnvironment() (model, error) {
	m := &openAIModel{baseURL: os.Getenv("OPENAI_BASE_URL"), name: os.Getenv("OPENAI_MODEL"), key: os.Getenv("OPENAI_API_KEY")}
	if m.baseURL == "" {
		return scriptedModel{}, nil
	}
	if m.name == "" {
		return nil, errors.New("OPENAI_BASE_URL is set, so set OPENAI_MODEL to the name of a model there")
	}
	return m, nil
}

// openAIModel is a model behind any endpoint that is compatible with OpenAI's chat completions.
type openAIModel struct{ baseURL, name, key string }

func (m *openAIModel) describe() string { return "The model is " + m.name + "." }

func (m *openAIModel) complete(ctx context.Context, messages []message, tools []*mcp.Tool) (message, error) {
	params := map[string]any{"model": m.name, "messages": messages}
	var functions []any
	for _, tool := range tools {
		function := map[string]any{"name": tool.Name, "description": tool.Description, "parameters": tool.InputSchema}
		functions = append(functions, map[string]any{"type": "function", "function": function})
	}
	if functions != nil { // Endpoints refuse an empty list.
		params["tools"] = functions
	}
	var completion struct{ Choices []struct{ Message message } }
	if err := m.post(ctx, params, &completion); err != nil {
		return message{}, fmt.Errorf("asking the model: %w", err)
	}
	if len(completion.Choices) == 0 {
		return message{}, errors.New("the model gave no answer")
	}
	return completion.Choices[0].Message, nil
}

func (m *openAIModel) post(ctx context.Context, params, result any) error {
	body, err := json.Marshal(params)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, modelTimeout)
	defer cancel()
	url := strings.TrimRight(m.baseURL, "/") + "/chat/completions"
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, url, bytes.NewReader(body)) //nolint:gosec // The operator chose the URL.
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/json")
	if m.key != "" {
		request.Header.Set("Authorization", "Bearer "+m.key)
	}
	response, err := http.DefaultClient.Do(request) //nolint:gosec // The operator chose the URL.
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("the endpoint answered %s", response.Status) // Its body may quote the key.
	}
	return json.NewDecoder(io.LimitReader(response.Body, 16<<20)).Decode(result)
}
