package socketclient_test

import (
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

// A host compiles these modules and no others: no database, NATS, Prometheus, CEL, router or TUI.
func TestImportingThePackagePullsInOnlyAHostsModules(t *testing.T) {
	allowed := regexp.MustCompile(`^(github.com/(mcpbridge/mcpbridge|coder/websocket|modelcontextprotocol/go-sdk|google/jsonschema-go|` +
		`segmentio/(asm|encoding)|yosida95/uritemplate/v3)|golang.org/x/(oauth2|sync|sys|time))$`)
	out, err := exec.CommandContext(t.Context(), "go", "list", "-deps", "-f", "{{with .Module}}{{.Path}}{{end}}", ".").Output()
	testkit.Check(t, err)
	testkit.Contains(t, string(out), "go-sdk")
	testkit.Equal(t, slices.Compact(slices.DeleteFunc(strings.Fields(string(out)), allowed.MatchString)), []string{})
}
