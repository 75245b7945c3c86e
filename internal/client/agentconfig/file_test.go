package agentconfig

import (
	"fmt"
	"math/rand/v2"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var command = []string{`C:\My "Tools" & it's\bridge-client.exe`, "stdio", "--start"}

func named(t testing.TB, name string) *Agent {
	t.Helper()
	a, err := Named(name)
	testkit.Check(t, err)
	return a
}

// apply returns an agent's config with the entry for a command, or with no entry if that is nil.
func apply(a *Agent, text string, command []string) (string, error) {
	f, err := parse(a.files("", "")[0], a.section, []byte(text))
	if err != nil {
		return "", err
	}
	var entry Entry
	if command != nil {
		entry = a.NewEntry(f.Entry, command, false)
	}
	content, _, err := f.With(entry)
	return string(content), err
}

func mustApply(t *testing.T, a *Agent, text string, command []string) string {
	t.Helper()
	edited, err := apply(a, text, command)
	if err != nil {
		t.Fatalf("%q: %v", text, err)
	}
	return edited
}

// configs holds files as people save them, by their agent.
var configs = map[string][]string{
	"gemini": {
		`{"theme":"dark"}`,
		`{"mcpServers":{"a":{"command":"a"}},"big":12345678901234567890,"e":"\u00e9"}`,
		"{\n  \"mcpServers\": {}\n}\n",
		"{\n\t\"theme\": \"dark\", // mine\n\t/* more */\n}",
		"\ufeff// top\r\n{\r\n    \"mcpServers\": {\r\n        \"a\": {\"command\": \"a\"} // about a  \r\n    }\r\n}\r\n// end",
		"{\n  \"mcpServers\": {\n    // \"old\": {}\n  },\n  \"projects\": {\"/p\": {\"mcpServers\": {\"bridge\": {}}}}\n}\n",
		"{\"mcpServers\": {\"a\": {},},}\n",
	},
	"codex": {
		"",
		`model = "o3"`,
		"# mine\nmodel = 'o3' # why\nx = nan\n\n[mcp_servers.a]\ncommand = \"a\"\n\n# last words\n",
		"\ufeffmodel = 'o3'\r\n\r\n[projects.\"C:\\\\p\"]\r\ntrust_level = 'trusted'\r\n\r\n",
		"notes = \"\"\"\n[mcp_servers.bridge]\ncommand = 'not real'\n\"\"\"\nwhen = 2026-01-01T10:00:00+02:00\n",
		"mcp_servers.a.command = 'a'\n[mcp_servers.bridge-two]\ncommand = 'b'\n",
	},
}

func TestConnectCanBeRepeatedAndDisconnectRestoresEveryByte(t *testing.T) {
	for name, texts := range configs {
		a := named(t, name)
		for _, text := range texts {
			connected := mustApply(t, a, text, command)
			f, err := parse(a.files("", "")[0], a.section, []byte(connected))
			testkit.Check(t, err)
			testkit.Equal(t, f.Entry.Command(), command)
			testkit.Equal(t, mustApply(t, a, connected, command), connected)
			testkit.Equal(t, mustApply(t, a, connected, nil), text)
			testkit.Equal(t, mustApply(t, a, text, nil), text)
			if strings.Contains(text, "\r\n") {
				testkit.Equal(t, strings.Count(connected, "\n"), strings.Count(connected, "\r\n"))
			}
		}
	}
}

func TestEntryIsWrittenInTheStyleOfItsFile(t *testing.T) {
	short := []string{"/bin/bridge-client", "stdio", "--start"}
	for _, c := range []struct{ agent, text, want string }{
		{"claude", "", `{
  "mcpServers": {
    "bridge": {
      "type": "stdio",
      "command": "/bin/bridge-client",
      "args": ["stdio", "--start"]
    }
  }
}
`},
		{"opencode", "{\n\t\"mcp\": {\n\t\t\"a\": {} // about a\n\t}\n}\n", `{
	"mcp": {
		"a": {}, // about a
		"bridge": {
			"type": "local",
			"command": ["/bin/bridge-client", "stdio", "--start"]
		}
	}
}
`},
		// An entry for HTTP is replaced where it is. Its token goes, and the user's other settings stay.
		{"codex", `# The bridge
[mcp_servers."bridge"] # mine
url = "http://127.0.0.1:7777/mcp"
enabled_tools = [
  "a", # first
]
[mcp_servers.bridge.http_headers]
Authorization = "Bearer s3cret"

# Other
[mcp_servers.other]
command = "other"
`, `# The bridge
[mcp_servers.bridge]
command = '/bin/bridge-client'
args = ['stdio', '--start']
enabled_tools = ['a']

# Other
[mcp_servers.other]
command = "other"
`},
	} {
		testkit.Equal(t, mustApply(t, named(t, c.agent), c.text, short), c.want)
	}
}

func TestDisconnectKeepsTheCommentsAroundTheEntry(t *testing.T) {
	for text, want := range map[string]string{
		"{\"mcpServers\": {\n  // first\n  \"bridge\": {},\n  // second\n  \"a\": {}\n}}": "{\"mcpServers\": {" +
			"\n  // first\n  // second\n  \"a\": {}\n}}",
		"{\"mcpServers\": {\"a\": {}, // about a\n\"bridge\": {}}}":  "{\"mcpServers\": {\"a\": {} // about a\n}}",
		`{"mcpServers": {"bridge": {}, "bridge": {"command": "x"}}}`: `{"mcpServers": {}}`,
	} {
		testkit.Equal(t, mustApply(t, named(t, "cursor"), text, nil), want)
	}
}

func TestFileThatCannotBeEditedIsRefusedWithoutBeingQuoted(t *testing.T) {
	for _, c := range []struct{ agent, text, want string }{
		{"claude", "{\n\"key\": s3cret}", "not valid JSON at line 2, column 8"},
		{"claude", `["s3cret"]`, "not a JSON object"},
		{"claude", `{"mcpServers": ["s3cret"]}`, "by their names"},
		{"claude", `{"mcpServers": {"bridge": "s3cret"}}`, "settings of a server"},
		{"claude", "{\x00}\x00", "save it as UTF-8"},
		{"claude", `{"a":` + strings.Repeat("[", MaxBrackets), "more than the limit"},
		{"codex", "a = 1\nkey = s3cret", "not valid TOML at line 2"},
		{"codex", "s3cret = 1\ns3cret = 2", "not valid TOML"},
		{"codex", `mcp_servers = {a = {command = "s3cret"}}`, "inline table"},
	} {
		_, err := apply(named(t, c.agent), c.text, command)
		testkit.Contains(t, fmt.Sprint(err), c.want)
		testkit.Equal(t, strings.Contains(err.Error(), "s3cret"), false)
	}
}

func TestTokenIsPassedByNameBesideTheUsersOwnVariables(t *testing.T) {
	gemini := named(t, "gemini").NewEntry(Entry{"env": map[string]any{"A": "b"}}, command, true)
	testkit.Equal[any](t, gemini["env"], map[string]any{"A": "b", "MCPBRIDGE_TOKEN": "${MCPBRIDGE_TOKEN}"})
	testkit.Equal(t, gemini.Variables(), map[string]string{"A": "b"})
	codex := named(t, "codex")
	entry := codex.NewEntry(Entry{"env_vars": []any{"A"}}, command, true)
	testkit.Equal[any](t, codex.NewEntry(entry, command, true)["env_vars"], []any{"A", "MCPBRIDGE_TOKEN"})
	testkit.Equal(t, []bool{codex.PassesToken(entry), codex.PassesToken(Entry{})}, []bool{true, false})
}

func TestOnlyAnEntryForThisBridgeCountsAsOurs(t *testing.T) {
	base := &url.URL{Scheme: "http", Host: "127.0.0.1:7777"}
	for _, entry := range []Entry{{"command": command[0]}, {"command": []any{"bridge-client"}}, {"httpUrl": "http://localhost:7777/mcp"}} {
		testkit.Equal(t, entry.Reaches(base), true)
	}
	for _, entry := range []Entry{nil, {"command": "npx"}, {"url": "http://localhost:3000/mcp"}, {"url": "http://a.example:7777/mcp"}} {
		testkit.Equal(t, entry.Reaches(base), false)
	}
}

func TestSaveKeepsLinkAndModeAndOverwritesNobodysChange(t *testing.T) {
	home := t.TempDir()
	t.Setenv("CLAUDE_CONFIG_DIR", home)
	target, a := filepath.Join(home, "dotfiles.json"), named(t, "claude")
	testkit.Check(t, os.WriteFile(target, []byte("{}"), 0o640))
	testkit.Check(t, os.Symlink(target, filepath.Join(home, ".claude.json")))
	f, err := a.Open()
	testkit.Check(t, err)
	testkit.Check(t, f.Save([]byte(`{"a":1}`)))
	info, err := os.Stat(target)
	testkit.Check(t, err)
	testkit.Equal(t, []any{info.Size(), info.Mode()}, []any{int64(7), os.FileMode(0o640)})

	testkit.Contains(t, fmt.Sprint(f.Save([]byte("{}"))), "another program has just changed")
	testkit.Check(t, os.Chmod(target, 0o440))
	testkit.Contains(t, fmt.Sprint(f.Save([]byte("{}"))), "read-only")
	testkit.Check(t, os.Remove(target))
	testkit.Contains(t, fmt.Sprint(f.Save([]byte("{}"))), "leads nowhere")
	left, err := os.ReadDir(home)
	testkit.Check(t, err)
	testkit.Equal(t, len(left), 1)
}

func TestOpenTakesTheFileThatOpencodeHas(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("XDG_CONFIG_HOME", dir)
	testkit.Check(t, os.Mkdir(filepath.Join(dir, "opencode"), 0o700))
	for _, step := range []struct{ write, content, want string }{
		{"other", "", "opencode.json"},
		{"opencode.jsonc", "// mine", "opencode.jsonc"},
		{"opencode.json", `{"mcp": {"bridge": {}}}`, "opencode.json"},
	} {
		testkit.Check(t, os.WriteFile(filepath.Join(dir, "opencode", step.write), []byte(step.content), 0o600))
		f, err := named(t, "opencode").Open()
		testkit.Check(t, err)
		testkit.Equal(t, filepath.Base(f.Path), step.want)
	}
}

// Whatever takes the entry must give it up again, and lose no comment on the way.
func FuzzEdit(f *testing.F) {
	for name, texts := range configs {
		for _, text := range texts {
			f.Add(name == "codex", text)
		}
	}
	f.Fuzz(checkEdit)
}

func TestEditSurvivesSpacesAndCommentsAnywhere(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	pieces := []string{" ", "\t", "\n", "\r\n", "\n\n", ",", "/* c */", "/* // */", "// c\n", "# c\n", "/*\n*/"}
	for _, name := range []string{"gemini", "codex"} {
		for range 1000 {
			text := configs[name][random.IntN(len(configs[name]))]
			if random.IntN(2) == 0 {
				text = mustApply(t, named(t, name), text, []string{"old"})
			}
			for range 1 + random.IntN(3) {
				at := random.IntN(len(text) + 1)
				text = text[:at] + pieces[random.IntN(len(pieces))] + text[at:]
			}
			checkEdit(t, name == "codex", text)
		}
	}
}

func checkEdit(t *testing.T, isTOML bool, text string) {
	a, comment := named(t, "gemini"), "/*"
	if isTOML {
		a, comment = named(t, "codex"), "#"
	}
	connected, err := apply(a, text, command)
	if err != nil {
		if !isTOML && strings.Contains(err.Error(), "edited safely") { // All valid JSON can be.
			t.Fatalf("%q: %v", text, err)
		}
		return
	}
	testkit.Equal(t, mustApply(t, a, connected, command), connected)
	restored := mustApply(t, a, connected, nil)
	if !strings.Contains(text, EntryName) && !strings.Contains(text, `\`) {
		testkit.Equal(t, strings.Count(restored, comment), strings.Count(text, comment))
	}
}
