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
	// A reason is a constant named reasonSomething, or a literal in the call that makes its error.
	const constant, literal = `\b[rR]eason[A-Z]\w*(?: \w+)? += `, `Errorf\([\w.]+, |Lostf\(|refuse\(c, [\w.]+, |forbid\(c, `
	source := read("*.go", "../socketclient/*.go", "../internal/*/*/*.go")
	reasons := map[string]bool{}
	for _, found := range regexp.MustCompile(`(?:`+constant+`|`+literal+`)"([a-z_]*[a-z])"`).FindAllStringSubmatch(source, -1) {
		reasons[found[1]] = true
	}
	testkit.Equal(t, len(reasons) >= 70, true)
	for reason := range reasons {
		if !strings.Contains(manual, "`"+reason+"`") {
			t.Errorf("the manual does not have the reason %s", reason)
		}
	}
}
