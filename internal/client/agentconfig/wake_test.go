package agentconfig

import (
	"fmt"
	"strings"
	"testing"

	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

func TestClaudesHooksComeAndGoAndTheRestStays(t *testing.T) {
	own := "{\n  \"hooks\": {\n    \"Stop\": [\n      {\"hooks\": [{\"type\": \"command\", \"command\": \"say wake-hook\"}]}\n    ]\n  }\n}\n"
	for _, before := range []string{"{\n  \"model\": \"opus\"\n}\n", own, byteOrderMark + strings.ReplaceAll(own, "\n", "\r\n")} {
		moved, err := withClaudeHooks([]byte(before), []string{"/old/bridge-client", WakeHookCommand})
		testkit.Check(t, err)
		command := []string{`/it's "here"/bridge-client`, WakeHookCommand}
		with, err := withClaudeHooks(moved, command)
		testkit.Check(t, err)
		testkit.Equal(t, []int{strings.Count(string(with), `\"here\"`), strings.Count(string(with), "/old/")}, []int{3, 0})
		again, err := withClaudeHooks(with, command)
		testkit.Check(t, err)
		testkit.Equal(t, string(again), string(with))
		without, err := withClaudeHooks(with, nil)
		testkit.Check(t, err)
		testkit.Equal(t, string(without), before)
	}
	for bad, want := range map[string]string{`{`: "not valid JSON", `{"hooks": []}`: "by their events", `{"hooks": {"Stop": 1}}`: "a list"} {
		_, err := withClaudeHooks([]byte(bad), []string{"bridge-client", WakeHookCommand})
		testkit.Contains(t, fmt.Sprint(err), want)
	}
}
