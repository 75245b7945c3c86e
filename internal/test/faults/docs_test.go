package faults

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// testLink finds a link to a file whose text names a test in it: a Go test less its "Test", or a browser test's title.
var testLink = regexp.MustCompile(`\[([^\]]+)\]\((\.\./[^)]+(?:_test\.go|\.spec\.ts))\)`)

func TestEveryFaultInTheDocsNamesTestsThatExist(t *testing.T) {
	const docs = "../../../docs"
	page, err := os.ReadFile(filepath.Join(docs, "faults.md"))
	if err != nil {
		t.Fatal(err)
	}
	_, table, found := strings.Cut(string(page), "| Fault | Tests |\n|---|---|\n")
	if !found {
		t.Fatal("the page has no table of faults")
	}
	table, _, _ = strings.Cut(table, "\n\n")
	for row := range strings.Lines(table) {
		if !testLink.MatchString(row) {
			t.Errorf("this row names no test: %s", row)
		}
	}
	for _, link := range testLink.FindAllStringSubmatch(string(page), -1) {
		source, err := os.ReadFile(filepath.Join(docs, link[2]))
		if !strings.Contains(string(source), "\nfunc Test"+link[1]+"(") && !strings.Contains(string(source), `test("`+link[1]+`"`) {
			t.Errorf("%s has no test %s (%v)", link[2], link[1], err)
		}
	}
}
