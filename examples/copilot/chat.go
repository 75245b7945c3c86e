package main

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpbridge/mcpbridge/attach"
)

const (
	// maxSteps is how often the model is asked for one message of the user's.
	maxSteps = 12

	systemPrompt = "You are the copilot of a to-do app. Your tools act on the page that the user is looking at. " +
		"Read its state before you change what is there. Answer briefly, in plain text."
)

// chat runs an agent for each message. The page keeps the conversation, so the backend stores nothing.
type chat struct {
	registry *attach.Registry
	model    model
}

type chatRequest struct {
	// Instance names the tab that sent the message. The library makes it.
	Instance string
	// Turns is the conversation so far. It ends with the user's new message.
	Turns []turn
}

type turn struct {
	FromUser bool     `json:"fromUser"`
	Text     string   `json:"text"`
	Tools    []string `json:"tools,omitempty"` // those that the agent called for this answer
}

func (c *chat) serve(w http.ResponseWriter, r *http.Request, user string) {
	var request chatRequest
	if !readJSON(w, r, &request) {
		return
	}
	// The session keeps users apart, and the instance chooses among this user's tabs.
	agent := attach.Agent{Host: hostName, Subject: user, Session: user, Instance: request.Instance}
	client := mcp.NewClient(&mcp.Implementation{Name: "Copilot", Version: "1"}, nil)
	tab, err := client.Connect(r.Context(), c.registry.Transport(agent), nil)
	if err != nil {
		http.Error(w, "The copilot cannot reach this tab: "+err.Error(), http.StatusConflict)
		return
	}
	defer tab.Close()

	answer, err := c.answer(r.Context(), tab, request.Turns)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadGateway)
		return
	}
	writeJSON(w, answer)
}

// answer asks the model, and runs the tools that it wants in the tab, until it wants no more.
func (c *chat) answer(ctx context.Context, tab *mcp.ClientSession, turns []turn) (turn, error) {
	messages := []message{{Role: "system", Content: systemPrompt}}
	for _, t := range turns {
		role := "assistant"
		if t.FromUser {
			role = "user"
		}
		messages = append(messages, message{Role: role, Content: t.Text})
	}
	var called []string
	for range maxSteps {
		// The tools are listed at each step, since a call may have changed what the page offers.
		tools, err := listTools(ctx, tab)
		if err != nil {
			return turn{}, err
		}
		reply, err := c.model.complete(ctx, messages, tools)
		if err != nil {
			return turn{}, err
		}
		if len(reply.ToolCalls) == 0 {
			return turn{Text: reply.Content, Tools: called}, nil
		}
		messages = append(messages, reply)
		for _, call := range reply.ToolCalls {
			called = append(called, call.Function.Name)
			messages = append(messages, message{Role: "tool", ToolCallID: call.ID, Content: callTool(ctx, tab, call.Function)})
		}
	}
	return turn{}, fmt.Errorf("the model had not finished after %d steps", maxSteps)
}

func listTools(ctx context.Context, tab *mcp.ClientSession) ([]*mcp.Tool, error) {
	var tools []*mcp.Tool
	for tool, err := range tab.Tools(ctx, nil) {
		if err != nil {
			return nil, fmt.Errorf("listing the tab's tools: %w", err)
		}
		tools = append(tools, tool)
	}
	return tools, nil
}

// callTool returns what the model is told of a call. A failure is text too, so that the model can react to it.
func callTool(ctx context.Context, tab *mcp.ClientSession, call functionCall) string {
	var arguments map[string]any
	if err := json.Unmarshal([]byte(cmp.Or(call.Arguments, "{}")), &arguments); err != nil {
		return "Error: the arguments are not a JSON object."
	}
	result, err := tab.CallTool(ctx, &mcp.CallToolParams{Name: call.Name, Arguments: arguments})
	if err != nil {
		return "Error: " + err.Error()
	}
	var text strings.Builder
	if result.IsError {
		text.WriteString("Error: ")
	}
	for _, block := range result.Content {
		if block, ok := block.(*mcp.TextContent); ok {
			text.WriteString(block.Text)
		}
	}
	return text.String()
}
