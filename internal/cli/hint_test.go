//go:build unix

package cli

import (
	"os/exec"
	"testing"
)

func TestAShellReadsAQuotedArgumentAsItWas(t *testing.T) {
	for _, text := range []string{"", "/srv/data", "my data", "$HOME/`id`", `it's "here"\`, "http://[::1]:7777?tenant=a&as-user=b", "~", "a\n"} {
		got, err := exec.CommandContext(t.Context(), "sh", "-c", "printf '<%s>' "+QuoteArgument(text)).Output()
		if err != nil || string(got) != "<"+text+">" {
			t.Errorf("%q was read as %q, with the error %v", text, got, err)
		}
	}
}
