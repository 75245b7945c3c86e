//go:build unix

package supervise

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/client/config"
	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

func TestHelpersHeadersReplaceTheEntrysAndAreSecrets(t *testing.T) {
	entry := &config.Server{
		URL: "http://127.0.0.1/mcp", Headers: map[string]string{"authorization": "old", "X-Team": "a"},
		HeadersHelper: `echo '{"Authorization": "Bearer hunter22"}'`,
	}
	r, err := Reach(entry, "", t.TempDir())
	testkit.Check(t, err)
	testkit.Equal(
		t,
		[]any{r.Header.Values("Authorization"), r.Header.Get("X-Team"), r.Account == nil},
		[]any{[]string{"Bearer hunter22"}, "a", true},
	)
	testkit.Contains(t, strings.Join(r.secrets, "|")+"|", "|hunter22|")
}

func TestHelperThatFailsIsNamedAndNotQuoted(t *testing.T) {
	ofSize := func(n int) string { return fmt.Sprintf(`printf '{"X":"%%0%dd"}' 0`, n-len(`{"X":""}`)) }
	for script, want := range map[string]string{
		ofSize(64 << 10):                     "<nil>",
		ofSize(64<<10 + 1):                   "64 KiB",
		ofSize(1 << 20):                      "64 KiB",
		`echo '{"X":"hunter22"}'; exit 3`:    "exit status 3",
		`echo hunter22`:                      "JSON object",
		`echo '{"X":["hunter22"]}'`:          "JSON object",
		`printf '\357\273\277{"X":"a"}\r\n'`: "<nil>",
	} {
		_, err := runHelper(&config.Server{HeadersHelper: script}, time.Hour)
		if got := fmt.Sprint(err); !strings.Contains(got, want) || strings.Contains(got, "hunter22") {
			t.Errorf("%s gave %q, want %q", script, got, want)
		}
	}
	_, err := runHelper(&config.Server{HeadersHelper: "sleep 3600"}, time.Millisecond)
	testkit.Contains(t, fmt.Sprint(err), "did not end within 1ms")
}
