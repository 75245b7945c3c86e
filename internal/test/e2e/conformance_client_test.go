//go:build heavy

package e2e

import (
	"regexp"
	"strings"
	"testing"

	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

// authScenario matches a scenario of authorisation that belongs to a revision, and not to an extension.
var authScenario = regexp.MustCompile(`- (auth/\S+) \[\d`)

func TestClientPassesTheConformanceSuitesAuthorisationScenarios(t *testing.T) {
	s := startServer(t)
	env := []string{"BRIDGE_CLIENT=" + built("bridge-client"), "MCPBRIDGE_BRIDGE=" + s.url, "MCPBRIDGE_TOKEN=" + s.token()}
	var scenarios []string
	for _, found := range authScenario.FindAllStringSubmatch(run(t, 0, nil, peer("conformance"), "list"), -1) {
		scenarios = append(scenarios, found[1])
	}
	testkit.Equal(t, len(scenarios), 27)
	client := "node " + strings.Join(nodeTypeScript("conformance-client.ts"), " ")
	for _, scenario := range append(scenarios, "http-invalid-tool-headers") {
		t.Run(scenario, func(t *testing.T) {
			t.Parallel()
			report := run(t, 0, env, peer("conformance"), "client", "--command", client, "--scenario", scenario, "--timeout", "100000")
			testkit.Contains(t, report, " 0 failed, 0 warnings")
			t.Log(regexp.MustCompile(`Passed: .*`).FindString(report))
		})
	}
}
