package layout

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

var (
	codeBlock    = regexp.MustCompile("(?ms)^```.*?^```")
	link         = regexp.MustCompile(`\[([^\]]*)\]\(([^):\s]*?)(?:#([^)\s]+))?\)`)
	heading      = regexp.MustCompile(`(?m)^#+ (.*)$`)
	notInAnchor  = regexp.MustCompile(`[^\w -]`)
	functionName = regexp.MustCompile("^`(\\w+)`$")
)

func read(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	testkit.Check(t, err)
	return string(content)
}

// anchors returns the fragments by which GitHub links to a page's headings.
func anchors(page string) []string {
	var all []string
	for _, found := range heading.FindAllStringSubmatch(codeBlock.ReplaceAllString(page, ""), -1) {
		words := notInAnchor.ReplaceAllString(strings.ToLower(found[1]), "")
		all = append(all, strings.ReplaceAll(words, " ", "-"))
	}
	return all
}

func TestEveryLinkInTheManualLeadsSomewhere(t *testing.T) {
	pages, err := filepath.Glob("../../../docs/*.md")
	testkit.Check(t, err)
	for _, page := range append(pages, "../../../README.md", "../../../CONTRIBUTING.md") {
		for _, found := range link.FindAllStringSubmatch(codeBlock.ReplaceAllString(read(t, page), ""), -1) {
			text, target, anchor := found[1], page, found[3]
			if found[2] != "" {
				target = filepath.Join(filepath.Dir(page), found[2])
			}
			if _, err := os.Stat(target); err != nil {
				t.Errorf("%s: %s leads to no file", filepath.Base(page), found[0])
				continue
			}
			if anchor != "" && !slices.Contains(anchors(read(t, target)), anchor) {
				t.Errorf("%s: %s leads to no heading", filepath.Base(page), found[0])
			}
			// A link from a name in backticks to a Go file names a function in it.
			if name := functionName.FindStringSubmatch(text); name != nil && filepath.Ext(target) == ".go" {
				if !regexp.MustCompile(`(?m)^func (\(.*?\) )?` + name[1] + `\(`).MatchString(read(t, target)) {
					t.Errorf("%s: %s leads to no function", filepath.Base(page), found[0])
				}
			}
		}
	}
}

func TestReadmeListsEveryPageOfTheManual(t *testing.T) {
	pages, err := filepath.Glob("../../../docs/*.md")
	testkit.Check(t, err)
	readme := read(t, "../../../README.md")
	for _, page := range pages {
		if !strings.Contains(readme, "(docs/"+filepath.Base(page)+")") {
			t.Errorf("the README has no link to %s", filepath.Base(page))
		}
	}
}
