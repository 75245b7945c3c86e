package redact

import (
	"errors"
	"log/slog"
	"strings"
	"testing"

	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

func TestHideMasksCredentialsAndLeavesTheRest(t *testing.T) {
	for text, want := range map[string]string{
		"https://me:p@ss@a.example/mcp?key=1&b=2":  "https://***@a.example/mcp?key=***&b=***",
		"https://a.example/mcp?bare":               "https://a.example/mcp?***",
		"Authorization:Bearer abc":                 "Authorization:*** ***",
		"run --api-key abc --port 80":              "run --api-key *** --port 80",
		"@modelcontextprotocol/server-filesystem":  "@modelcontextprotocol/server-filesystem",
		"/home/me/projects/a-rather-long-name-v2/": "/home/me/projects/a-rather-long-name-v2/",
	} {
		testkit.Equal(t, Hide(text), want)
	}
}

func TestLoggerMasksAValueInEachOfItsForms(t *testing.T) {
	var out strings.Builder
	log := Logger(slog.New(slog.NewTextHandler(&out, nil)), Scrubber(In("https://me:hunter22@a.example/?k=open%2Fsesame&v=1")))
	log.With("name", "a").Warn("failed", "error", errors.New("hunter22 and open/sesame and open%2Fsesame, 1 time"))
	testkit.Contains(t, out.String(), `name=a error="*** and *** and ***, 1 time"`)
}

func TestEachLineOfAValueIsMasked(t *testing.T) {
	scrub := Scrubber([]string{"first-line\r\n  second-line\r\n"})
	testkit.Equal(t, []string{scrub("first-line"), scrub("got second-line")}, []string{Mask, "got " + Mask})
}
