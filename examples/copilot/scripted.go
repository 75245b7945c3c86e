package main

import (
	"context"
	"encoding/json"
	"strconv"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

const scriptedCommands = `It knows "add TEXT", "finish NUMBER", "list" and "clear".`

// scriptedModel lets the example run with no model. It turns a command into one call, and repeats the result.
type scriptedModel struct{}

func (scriptedModel) describe() string {
	return "This is a scripted model, since OPENAI_BASE_URL is not set. " + scriptedCommands
}

func (scriptedModel) complete(_ context.Context, messages []message, _ []*mcp.Tool) (message, error) {
	last := messages[len(messages)-1]
	if last.Role == "tool" {
		return message{Role: "assistant", Content: last.Content}, nil
	}
	command, rest, _ := strings.Cut(strings.TrimSpace(last.Content), " ")
	switch strings.ToLower(command) {
	case "add":
		return callMessage("add_todo", map[string]any{"text": rest})
	case "finish":
		if id, err := strconv.Atoi(rest); err == nil {
			return callMessage("finish_todo", map[string]any{"id": id})
		}
	case "list":
		return callMessage("get_state", map[string]any{})
	case "clear":
		return callMessage("clear_todos", map[string]any{})
	}
	return message{Role: "assistant", Content: "The scripted model did not understand that. " + scriptedCommands}, nil
}

func callMessage(tool string, arguments map[string]any) (message, error) {
	encoded, err := json.Marshal(arguments)
	call := toolCall{ID: "scripted", Type: "function", Function: functionCall{Name: tool, Arguments: string(encoded)}}
	return message{Role: "assistant", ToolCalls: []toolCall{call}}, err
}
