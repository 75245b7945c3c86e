package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

func TestEmittedEventsOutliveAKillAndWatchWarnsOfTheDoubt(t *testing.T) {
	t.Parallel()
	s, dir, client := startServer(t), t.TempDir(), built("bridge-client")
	token := run(t, 0, s.env, built("bridge-server"), "token", "create", "--send", "ci")
	sender := append([]string{"MCPBRIDGE_TOKEN=" + strings.TrimSpace(token)}, s.env...)
	schema, pattern := filepath.Join(dir, "schema.json"), filepath.Join(dir, "pattern.yaml")
	testkit.Check(t, os.WriteFile(schema, []byte(`{"required":["id"]}`), 0o600))
	testkit.Check(t, os.WriteFile(pattern, []byte("name: unhealthy\nlateness: 0s\nclockError: 0s\n"+
		"notFollowedBy: {first: ci.started, then: ci.ok, within: 5s}\n"), 0o600))
	run(t, 0, sender, client, "event-type", "declare", "ci.ok", "--schema", schema, "--description", "A check passed.")
	testkit.Contains(t, run(t, 1, sender, client, "emit", "ci.ok", "{}"), "payloadSchema")
	testkit.Contains(t, run(t, 1, sender, client, "emit", "ci.ok", `{"id":1}`, "--session", ""), "session's ID")
	testkit.Contains(t, s.client(t, "pattern", "create", pattern), "waits for a host or sender of ci.started")
	outcomes := start(t, s.env, client, "watch", "bridge.pattern")
	outcomes.await("watching")

	once := []string{"emit", "ci.started", `{"id":7}`, "--idempotency-key", "seven", "--json"}
	testkit.Contains(t, run(t, 0, sender, client, once...), `"duplicate":false`)
	testkit.Check(t, s.Process.Kill())
	s.wait()
	testkit.Contains(t, run(t, 1, sender, client, append(once, "--retry-for", "0s")...), "--idempotency-key seven")
	retrying := start(t, sender, client, once...)
	retrying.await("sent again")
	s.launch(t, strings.TrimPrefix(s.url, "http://"))
	testkit.Equal(t, retrying.wait(), 0)
	testkit.Contains(t, retrying.text(), `"duplicate":true`)
	outcomes.await(`could not be decided.*inconclusive.*unavailable`)
	testkit.Equal(t, strings.Contains(outcomes.text(), "eventId"), false)

	lines := command(sender, client, "emit", "ci.ok", "--json")
	lines.Stdin = strings.NewReader("\ufeff{\"id\":1}\r\n\r\n{\"id\":2}\nnot JSON\n{\"id\":3}\n")
	output, _ := lines.CombinedOutput()
	testkit.Equal(t, []int{lines.ProcessState.ExitCode(), strings.Count(string(output), "eventId")}, []int{1, 2})
	testkit.Contains(t, string(output), "line 4: an event must be a JSON object")

	s.client(t, "event-type", "remove", "ci.started")
	testkit.Contains(t, run(t, 1, s.env, client, "event-type", "remove", "ci.started"), "no event type")
	testkit.Contains(t, s.client(t, "event-type", "list"), "ci.ok", "A check passed.")
}
