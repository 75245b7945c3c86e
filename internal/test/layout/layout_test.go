// Package layout tests the shape of the module: which group may import which, and what a program
// links when it imports a public package.
package layout

import (
	"maps"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

const module = "github.com/mcpbridge/mcpbridge"

// below gives the groups that lie directly under each group. A group may import itself and
// everything under it, however far down.
var below = map[string][]string{
	"cmd":          {"bridge", "client"},
	"bridge":       {"attach", "web"},
	"attach":       {"server", "socketclient"},
	"server":       {"events"},
	"events":       {"cluster"},
	"cluster":      {"core"},
	"core":         {"protocol"},
	"client":       {"socketclient", "cli"},
	"socketclient": {"hosting"},
	"hosting":      {"protocol"},
	"cli":          {"protocol"},
	"protocol":     {"base"},
	"test":         {"cmd"},
}

var publicPackages = []string{"attach", "bridge", "socketclient"}

func mayImport(from, to string) bool {
	if from == "examples" {
		return to == from || slices.Contains(publicPackages, to)
	}
	return from == to || slices.ContainsFunc(below[from], func(next string) bool { return mayImport(next, to) })
}

// groupOf returns a package's folder under internal/, or else its top-level folder.
func groupOf(path string) string {
	path = strings.TrimPrefix(path, module+"/")
	path = strings.TrimPrefix(path, "internal/")
	group, _, _ := strings.Cut(path, "/")
	return group
}

// goList returns the words that go list prints for a system.
func goList(t *testing.T, system string, args ...string) []string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "go", append([]string{"list"}, args...)...)
	cmd.Dir = "../../.."
	cmd.Env = append(os.Environ(), "GOOS="+system, "GOFLAGS=-buildvcs=false")
	cmd.Stderr = os.Stderr
	out, err := cmd.Output()
	testkit.Check(t, err)
	return strings.Fields(string(out))
}

func TestAGroupImportsOnlyWhatIsBelowIt(t *testing.T) {
	for _, system := range []string{"linux", "darwin", "windows"} {
		checked := 0
		for _, edge := range goList(t, system, "-f", `{{$p := .ImportPath}}{{range .Imports}}{{$p}}>{{.}} {{end}}`, "./...") {
			from, to, _ := strings.Cut(edge, ">")
			if !strings.HasPrefix(to, module+"/") {
				continue
			}
			checked++
			if !mayImport(groupOf(from), groupOf(to)) {
				t.Errorf("on %s, %s imports %s, which is not below it", system, from, to)
			}
		}
		if checked == 0 {
			t.Errorf("on %s, no import was found", system)
		}
	}
}

func TestTheRuleRefusesImportsUpwardAndAcross(t *testing.T) {
	for _, edge := range [][2]string{{"core", "events"}, {"client", "core"}, {"events", "hosting"}, {"examples", "base"}, {"cmd", "test"}} {
		if mayImport(edge[0], edge[1]) {
			t.Errorf("%s may import %s", edge[0], edge[1])
		}
	}
}

// omitAll is every build tag that leaves a dependency out.
const omitAll = "mcpbridge_omit_cel,mcpbridge_omit_metrics,mcpbridge_omit_nats,mcpbridge_omit_postgres"

// Whoever imports a public package links its modules. To add one on purpose, add it to the file in testdata.
func TestAPublicPackageHasNoNewDependency(t *testing.T) {
	for _, c := range []struct{ file, pkg, tags string }{
		{"socketclient", "socketclient", ""},
		{"attach", "attach", ""},
		{"attach-omit", "attach", omitAll},
		{"bridge", "bridge", ""},
		{"bridge-omit", "bridge", omitAll},
	} {
		t.Run(c.file, func(t *testing.T) {
			linked := map[string]bool{}
			for _, name := range goList(t, "linux", "-deps", "-tags="+c.tags, "-f", "{{with .Module}}{{.Path}}{{end}}", "./"+c.pkg) {
				linked[name] = true
			}
			delete(linked, module)
			allowed, err := os.ReadFile("testdata/" + c.file + ".txt")
			testkit.Check(t, err)
			testkit.Equal(t, slices.Sorted(maps.Keys(linked)), strings.Fields(string(allowed)))
		})
	}
}
