package ident

import (
	"cmp"
	"crypto/rand"
	"errors"
	"os"
	"strings"

	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// These begin the session IDs that are made up for an agent which names no conversation.
const (
	// ProcessPrefix marks the session of one bridge-client stdio process.
	ProcessPrefix = "stdio-"
	// SharedPrefix marks the session that all conversations on one credential share when nothing tells them apart.
	SharedPrefix = "credential-"
)

// The variables in which agents export the ID of their conversation.
const (
	claudeVariable      = "CLAUDE_CODE_SESSION_ID"
	codexVariable       = "CODEX_SESSION_ID"
	codexThreadVariable = "CODEX_THREAD_ID"
)

// conversationKeys are the keys of _meta in which agents send the ID of their conversation, in order of preference.
var conversationKeys = []string{
	"sessionId",             // Codex; its subagents share it
	"threadId",              // Codex
	"sessionID",             // opencode 2
	"vscode.conversationId", // VS Code
	"openai/session",        // ChatGPT
	"agent-session-id",      // Goose
}

// IsShared reports whether a session may stand for many conversations.
func IsShared(session string) bool { return strings.HasPrefix(IDOf(session), SharedPrefix) }

// ConversationIn returns the agent's own ID for its conversation from a request's _meta, or the empty string.
// The keys are not ours, so a value that cannot be a session ID is ignored and not refused.
func ConversationIn(meta wire.Object) string {
	for _, key := range conversationKeys {
		if id := meta.Get(key).Text(); id != "" && CheckSession(id) == nil {
			return id
		}
	}
	return ""
}

// ConversationOfProcess returns the conversation of a stdio server that the agent with this clientInfo name has started.
// An agent that runs in Claude Code's shell inherits Claude Code's variable, so that counts only for Claude Code itself.
func ConversationOfProcess(agent string) string {
	if id := os.Getenv(claudeVariable); agent == "claude-code" && id != "" && CheckSession(id) == nil {
		return id
	}
	return ProcessPrefix + strings.ToLower(rand.Text())
}

// ConversationOfShell returns the conversation of the agent whose shell has started this process.
func ConversationOfShell() (string, error) {
	claude := os.Getenv(claudeVariable)
	codex := cmp.Or(os.Getenv(codexVariable), os.Getenv(codexThreadVariable))
	switch {
	case claude == "" && codex == "":
		return "", errors.New("no agent has exported its conversation here: Claude Code sets " + claudeVariable +
			" in its shell, and Codex sets " + codexVariable + "; for other agents, name a session that bridge-client sessions shows")
	case claude != "" && codex != "":
		return "", errors.New("both Claude Code and Codex have exported a conversation here, since one runs inside the other; " +
			"name the session with $" + claudeVariable + " or $" + codexVariable)
	}
	id := cmp.Or(claude, codex)
	return id, CheckSession(id)
}
