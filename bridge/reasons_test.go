package bridge_test

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

// Programs act on data.reason, so a word that the source can send is part of the API.
func TestEveryReasonIsInTheManual(t *testing.T) {
	read := func(patterns ...string) string {
		var all strings.Builder
		for _, pattern := range patterns {
			names, err := filepath.Glob(pattern)
			testkit.Check(t, err)
			for _, name := range names {
				if !strings.HasSuffix(name, "_test.go") {
					text, err := os.ReadFile(name)
					testkit.Check(t, err)
					all.Write(text)
				}
			}
		}
		return all.String()
	}
	manual := read("../docs/*.md")
	reasons := regexp.MustCompile(`(?:Errorf\([\w.]+, |Lostf\(|refuse\(c, [\w.]+, |forbid\(c, )"([a-z_]+)",`).
		FindAllStringSubmatch(read("*.go", "../socketclient/*.go", "../internal/*/*/*.go"), -1)
	testkit.Equal(t, len(reasons) > 100, true)
	for _, reason := range reasons {
		if !strings.Contains(manual, "`"+reason[1]+"`") {
			t.Errorf("the manual does not have the reason %s", reason[1])
		}
	}
}
