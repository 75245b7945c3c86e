package e2e

import (
	"slices"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
	"github.com/mcpbridge/mcpbridge/internal/test/servers"
	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

// The TypeScript SDK's client never initializes again, so its calls work only if its session is the same.
func TestHTTPSessionAndItsPinOutliveAKilledBridge(t *testing.T) {
	t.Parallel()
	for _, flags := range [][]string{nil, {"--database", servers.StartPostgres(t).NewDatabase(t)}} {
		s := startServer(t, flags...)
		attach := func(instance string) *process {
			return s.publish(t, append([]string{"--name", "h", "--instance", instance}, featuresCommand()...)...)
		}
		pinned := attach("a")
		c := cell{sdkAgent: typescriptAgent(t, s, "/mcp", "1", wire.Stateful)}
		c.do("callTool", `{"name":"bridge_use_host","arguments":{"name":"h","instance":"a"}}`)

		testkit.Check(t, s.Process.Kill())
		s.wait()
		s.launch(t, strings.TrimPrefix(s.url, "http://"), flags...)
		pinned.await("msg=attached")
		attach("b")
		hosts := c.do("callTool", `{"name":"bridge_list_hosts"}`).Get("structuredContent", "hosts").Items()
		testkit.Equal(t, []any{hosts[1].Get("instance").Text(), hosts[1].Get("serves").IsTrue()}, []any{"a", true})
		c.says("trigger-sampling-request", `{}`, "sampled-word")
		testkit.Contains(t, s.client(t, "sessions"), "h_trigger-sampling-request", "h=a")
	}
}

func TestHostFromAnAgentsShellServesThatConversationInItsProject(t *testing.T) {
	t.Parallel()
	s, project := startServer(t), t.TempDir()
	client := built("bridge-client")
	host := append([]string{"--this-conversation", "--name", "h", "--location", project}, featuresCommand()...)
	outside := append([]string{"CLAUDE_CODE_SESSION_ID=", "CODEX_SESSION_ID=", "CODEX_THREAD_ID="}, s.env...)
	inShell := append(slices.Clone(outside), "CODEX_SESSION_ID=chat-1")
	testkit.Contains(t, run(t, 1, outside, client, host...), "no agent has exported its conversation")
	start(t, inShell, client, host...).await("msg=attached")

	stdio := command(outside, client, "stdio", "--project")
	stdio.Dir = project
	agent, err := mcp.NewClient(&mcp.Implementation{Name: "codex"}, nil).Connect(t.Context(), &mcp.CommandTransport{Command: stdio}, nil)
	testkit.Check(t, err)
	defer agent.Close()
	echo := func(conversation string) error {
		_, err := agent.CallTool(t.Context(), &mcp.CallToolParams{Name: "h_echo", Meta: mcp.Meta{"sessionId": conversation}})
		return err
	}
	testkit.Check(t, echo("chat-1"))
	testkit.Contains(t, echo("chat-2").Error(), "serves only the sessions that it claims")
	listed := s.client(t, "sessions")
	testkit.Contains(t, listed, "chat-1", "chat-2", "codex", project, "h_echo")
	testkit.Equal(t, strings.Contains(listed, "stdio-"), false)

	run(t, 0, inShell, client, "call", "--this-conversation", "h_echo")
	testkit.Contains(t, run(t, 1, inShell, client, "call", "--this-conversation", "--project", "h_echo"), "only for other projects")
}
