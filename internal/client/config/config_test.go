package config

import (
	"context"
	"encoding/binary"
	"errors"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"
	"unicode/utf16"

	"go.uber.org/goleak"

	"github.com/mcpbridge/mcpbridge/internal/client/approve"
	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

// TestMain hides the settings of whoever runs the tests, since clients' rules are looked for there.
func TestMain(m *testing.M) {
	for _, name := range []string{"XDG_CONFIG_HOME", "APPDATA", "CLAUDE_CONFIG_DIR", "CODEX_HOME", "GEMINI_CLI_HOME", "GOOSE_MODE"} {
		_ = os.Unsetenv(name)
	}
	_ = os.Setenv("HOME", "/nonexistent")
	goleak.VerifyTestMain(m)
}

// write saves files, given as names and contents, and returns the path of the first.
func write(t testing.TB, dir string, files ...string) string {
	t.Helper()
	for pair := range slices.Chunk(files, 2) {
		path := filepath.Join(dir, pair[0])
		testkit.Check(t, os.MkdirAll(filepath.Dir(path), 0o700))
		testkit.Check(t, os.WriteFile(path, []byte(pair[1]), 0o600))
	}
	return filepath.Join(dir, files[0])
}

func tryLoad(t testing.TB, files ...string) (*Config, error) {
	t.Helper()
	bridge := &url.URL{Scheme: "http", Host: "127.0.0.1:7777"}
	dir := t.TempDir()
	return Source{Files: []string{write(t, dir, files...)}, Project: "/srv/notes", Bridge: bridge, systemRoot: dir}.Load()
}

func load(t testing.TB, files ...string) *Config {
	t.Helper()
	c, err := tryLoad(t, files...)
	testkit.Check(t, err)
	return c
}

func loadEntry(t testing.TB, entry string) *Config {
	t.Helper()
	return load(t, "c.json", "{\"mcpServers\": {\n\"a\": "+entry+"}}")
}

func names(c *Config) []string {
	names := []string{}
	for _, s := range c.Servers {
		names = append(names, s.Name)
	}
	return names
}

func toUTF16(order binary.AppendByteOrder, text string) string {
	var out []byte
	for _, unit := range utf16.Encode([]rune(text)) {
		out = order.AppendUint16(out, unit)
	}
	return string(out)
}

func TestEveryDialectReadsTheSameHoweverItIsSaved(t *testing.T) {
	paths, err := filepath.Glob("testdata/*")
	testkit.Check(t, err)
	testkit.Equal(t, len(paths) > 10, true)
	keys := regexp.MustCompile(`mcp_?[sS]ervers|command|args|headers|url|toolsets`)
	for _, path := range slices.DeleteFunc(paths, func(path string) bool { return filepath.Ext(path) == "" }) {
		content, err := os.ReadFile(path)
		testkit.Check(t, err)
		text, name := string(content), filepath.Base(path)
		saved := map[string][]string{
			"clean":        {name, text},
			"BOM and CRLF": {name, "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n")},
			"UTF-16LE":     {name, toUTF16(binary.LittleEndian, "\ufeff"+text)},
			"UTF-16BE":     {name, toUTF16(binary.BigEndian, text)},
			"upper case":   {name, keys.ReplaceAllStringFunc(text, strings.ToUpper)},
			"fenced":       {name, "```json\n" + text + "```\n"},
			"odd spaces":   {name, strings.NewReplacer(": ", ":\u00a0", " = ", "\u00a0=\u00a0").Replace(text)},
			"no extension": {"config.txt", text},
		}
		if filepath.Ext(name) == ".json" {
			saved["comments"] = []string{name, "/* mine */" + strings.ReplaceAll(text, `"debug" }`, "\"debug\", // loud\n\u00a0}") + "// end"}
		}
		for how, file := range saved {
			t.Run(name+"/"+how, func(t *testing.T) {
				c := load(t, file...)
				testkit.Equal(t, names(c), []string{"files", "tracker"})
				testkit.Equal(t, c.Servers[0].Command, []string{"npx", "-y", "@modelcontextprotocol/server-filesystem", "/srv/notes"})
				testkit.Equal(t, c.Servers[0].Env, map[string]string{"LOG_LEVEL": "debug"})
				testkit.Equal(t, c.Servers[1].URL, "https://tracker.example/mcp")
				testkit.Equal(t, c.Servers[1].Headers, map[string]string{"X-Team": "blue"})
				testkit.Equal(t, len(c.Warnings), strings.Count(text, "type: think"))
			})
		}
	}
}

func TestEveryExampleInTheDocsLoadsCleanly(t *testing.T) {
	t.Setenv("TRACKER_TOKEN", "made-up")
	count := 0
	for _, page := range []string{"client.md", "config.md", "shared-servers.md", "tui.md"} {
		text, err := os.ReadFile("../../../docs/" + page)
		testkit.Check(t, err)
		for _, block := range regexp.MustCompile("(?s)```(jsonc?|yaml|toml)\n(.*?)```").FindAllStringSubmatch(string(text), -1) {
			c := load(t, "example."+block[1], block[2])
			if len(c.Warnings) > 0 || slices.ContainsFunc(c.Skipped, func(s Skipped) bool { return s.Fault }) {
				t.Errorf("%s: %s", page, c.Text())
			}
			count++
		}
	}
	testkit.Equal(t, count >= 4, true)
}

func TestFaultOfAFileNamesTheLineAndTheCure(t *testing.T) {
	for _, c := range [][]string{
		{"c.json", "{\"mcpServers\": {\n\"a\": {\"command\": \"C:\\Users\\hunter22\"}}}", `c.json:2:21: `, `write \\ or /`},
		{"c.json", "{\"mcpServers\": {\n\"a\": {}\n\"b\": {}}}", "c.json:3:1: ", "comma"},
		{"c.json", "{\n“mcpServers”: {}}", "c.json:2:1: ", "straight double quotes"},
		{"c.json", "{\"mcpServers\": {\"a\": {\"env\": {\n\"KEY\": hunter22}}}}", "c.json:2:8: ", "double quotes"},
		{"c.json", `{"mcpServers": {`, "c.json:1:", "ends too soon"},
		{"c.json", `"mcpServers": {}`, "c.json:1:", "inside one { }"},
		{"c.json", " \n", "c.json:1:", "empty"},
		{"c.json", `{"theme": 1, "mcpServer": {}}`, `["theme" "mcpServer"]`, `under "mcpServers"`},
		{"c.json", `{"mcpServers": {"command": "x"}}`, "by their names"},
		{"c.json", `{"mcpServers": {}}`, "no servers are listed"},
		{"c.json", "{\"mcpServers\": {\"My Files\": {\"command\": \"a\"},\n\"my_files\": {\"command\": \"b\"}}}",
			"c.json:2:", "c.json:1", `both be published as "my-files"`},
		{"c.json", `{"mcpServers": {"a": {"command": "a"}}, "disabledMcpServers": {"a": true}}`, "must be a list"},
		{"c.json", `{"mcpbridge": {"terminals": [{"command": "ls", "cdw": "/"}]}}`, `"cdw" is unknown`},
		{"c.json", strings.Repeat("[", MaxDepth+2) + strings.Repeat("]", MaxDepth+2), "limit of"},
		{"c.json", strings.Repeat("[", MaxValues+1), "limit of"},
		{"c.json", `{"mcpbridge": {"terminals": {"command": "ls"}}}`, "must be a list of rules"},
		{"c.json", `{"mcpbridge": {"terminals": ["ls"]}}`, "a rule needs a command"},
		{"c.json", "{\n# mine\n}", "c.json:2:1: ", "with //"},
		{"c.json", "{\"a\": \"hunter22,\n\"b\": 1}", "c.json:1:7: ", "not closed"},
		{"c.toml", "[mcp_servers.a]\ncommand = hunter22\n", "c.toml:2:", "in quotes"},
		{"c.yaml", "toolsets:\n\t- type: mcp\n", "c.yaml:2:", "indent with spaces"},
		{"c.yaml", "a: &a [*a]\n", "limit of"},
	} {
		_, err := tryLoad(t, c[0], c[1])
		if err == nil || strings.Contains(err.Error(), "hunter22") {
			t.Fatalf("%.80s: got %v", c[1], err)
		}
		testkit.Contains(t, err.Error(), c[2:]...)
	}
}

func TestFaultOfAnEntrySkipsOnlyThatEntry(t *testing.T) {
	for entry, want := range map[string]string{
		`{"command": "npx -y some-server"}`:                              `write "command": "npx", "args": ["-y","some-server"]`,
		`{"command": "npx", "args": "-y some-server"}`:                   `must be a list; write ["-y","some-server"]`,
		`{"command": "x", "args": ["${NOT_SET_ANYWHERE}"]}`:              "NOT_SET_ANYWHERE is not set",
		`{"command": "x", "env": {"A": "${input:api-key}"}}`:             "MCPBRIDGE_INPUT_API_KEY",
		`{"command": "x", "env": ["A=b"]}`:                               "must hold keys and values",
		`{"command": "x", "envFile": "missing.env"}`:                     "cannot be read",
		`{"command": "x", "sandboxEnabled": true}`:                       "sandbox",
		`{"command": "x", "disabeldTools": ["rm"]}`:                      `did you mean "disabledTools"`,
		`{"command": "x", "disabled": "maybe"}`:                          "true or false",
		`{"command": "x", "timeout": -1}`:                                "must be a time",
		`{"command": "x", "protocol": "1999"}`:                           "must be one of",
		`{"command": "x", "url": "https://a.example"}`:                   "remove one",
		`{"command": []}`:                                                "is empty",
		`{"comand": "x"}`:                                                `did you mean "command"`,
		`{"transport": {"type": "sse", "url": "https://a.example"}}`:     `"url" is inside "transport"; move it up`,
		`{"type": "ws", "url": "wss://a.example"}`:                       "not supported",
		`{"type": "stdio", "url": "https://a.example"}`:                  "does not go with",
		`{"url": "unix:///run/a.sock"}`:                                  "http:// or https://",
		`{"url": "https://a.example", "headers": {"A": "b\nc"}}`:         "HTTP does not allow",
		`{"url": "https://a.example", "headers": {"A": "${headers.B}"}}`: "each request",
		`{"command": {"args": ["a"]}}`:                                   "the program's name",
		`{"command": "x", "args": ["${a b}"]}`:                           "not a variable",
		`{"command": "x", "args": ["${file:missing}"]}`:                  "cannot be read",
		`{"command": "x", "args": [["a"]]}`:                              `"args" must be text`,
		`{"command": "x", "env": {"A=b": ""}}`:                           `{"NAME": "value"}`,
		`{"ref": "docker:fetch"}`:                                        "--servers fetch",
		`{"url": "https://a.example", "oauth": {"callbackPort": 65536}}`: "must be a port",
		`"npx"`: "must hold keys",
	} {
		c := loadEntry(t, entry+`, "good": {"command": "x"}`)
		if !slices.Equal(names(c), []string{"good"}) || !c.Skipped[0].Fault {
			t.Fatalf("%s: %s", entry, c.Text())
		}
		testkit.Contains(t, c.Skipped[0].Reason, "c.json:2: ", want)
	}
	c := load(t, "c.toml", "[mcp_servers.a]\ncommand = 'x'\n\n[mcp_servers.a.experimental]\nargs = ['y']\n")
	testkit.Contains(t, c.Skipped[0].Reason, `c.toml:5: "args" is inside "experimental"`)
}

func TestNoSettingIsSilentlyIgnored(t *testing.T) {
	for setting, want := range map[string]string{
		`"trust": true`:                `"trust" is not a setting`,
		`"API_KEY": "x"`:               `belongs under "env"`,
		`"headers": {"A": "b"}`:        `"headers" has no effect`,
		`"args": ["$HOME"]`:            "write ${NAME}",
		`"args": ["C:\\a\temp"]`:       "tab or a line break",
		`"args": ["a"], "args": ["b"]`: "given twice",
		`"timeout": 60`:                "read as seconds",
		`"b": {"command": "y"}`:        "inside another's entry",
	} {
		c := loadEntry(t, `{"command": "x", `+setting+`}`)
		testkit.Equal(t, names(c), []string{"a"})
		testkit.Contains(t, strings.Join(c.Warnings, "\n"), "c.json:2: ", want)
	}
}

func TestVariablesOfEveryDialect(t *testing.T) {
	t.Setenv("WORD", "a${b}")
	t.Setenv("BLANK", "")
	t.Setenv("HOME", "/home/me")
	t.Setenv("MCPBRIDGE_INPUT_THE_ID", "typed")
	c := load(
		t,
		".vscode/mcp.json",
		`{"inputs": [{"id": "other", "default": "preset"}], "servers": {"a": {"command": "x", "envFile": ".env", "env": {"B": "mine"},
		"args": ["${WORD}", "${env:WORD}", "${env.WORD}", "{env:WORD}", "${NOT_SET:-else}", "${BLANK:-else}", "~/x", "${userHome}${/}y",
			"${input:the-id}", "${input:other}", "${file:word.txt}", "{\"json\": 1}", "${workspaceFolder}"]}}}`,
		".env",
		"# note\r\nexport A=\"x\\ny\" # z\r\nB=file\r\nC='#1'\r\nD=a#b\r\nE=\r\n",
		"word.txt",
		"filed\n",
	)
	s := c.Servers[0]
	testkit.Equal(
		t,
		s.Command[1:],
		[]string{"a${b}", "a${b}", "a${b}", "a${b}", "else", "", "/home/me/x", "/home/me/y", "typed", "preset", "filed", `{"json": 1}`, s.Dir},
	)
	testkit.Equal(t, s.Env, map[string]string{"A": "x\ny", "B": "mine", "C": "#1", "D": "a#b", "E": ""})
	testkit.Equal(t, load(t, ".gemini/settings.json", `{"mcpServers": {"a": {"command": "$WORD"}}}`).Servers[0].Command, []string{"a${b}"})
	const fromVariables = "[mcp_servers.a]\nurl='https://a.example'\nbearer_token_env_var='WORD'\nenv_http_headers={x-b='WORD'}"
	headers := load(t, "c.toml", fromVariables).Servers[0].Headers
	testkit.Equal(t, headers, map[string]string{"Authorization": "Bearer a${b}", "X-B": "a${b}"})
	t.Setenv("ANTHROPIC_API_KEY", "private")
	testkit.Equal(
		t,
		load(t, ".mcp.json", `{"mcpServers": {"a": {"url": "https://a.example/${ANTHROPIC_API_KEY}"}}}`).Servers[0].URL,
		"https://a.example/",
	)
}

func TestWhatTurnsAServerOff(t *testing.T) {
	const both = `"a": {"command": "x"}, "b": {"command": "x"}`
	for _, files := range [][]string{
		{"c.json", `{"mcpServers": {"a": {"command": "${NOT_SET}", "disabled": "True"}, "b": {"command": "x"}}}`},
		{"c.json", `{"mcp": {"a": {"enabled": false}, "b": {"command": ["x"]}}}`},
		{"c.json", `{"context_servers": {"a": {"settings": {"k": 1}}, "b": {"source": "custom", "command": {"path": "x", "args": []}}}}`},
		{"c.json", `{"mcpServers": {` + both + `}, "projects": {"/srv/notes": {"disabledMcpServers": ["unknown", "a"]}}}`},
		{"c.json", `{"mcpServers": {` + both + `}, "mcp": {"allowed": ["a", "b"], "excluded": ["a"]}}`},
		{"c.json", `{"mcpServers": {` + both + `}, "mcp": {"allowed": ["b"]}}`},
		{".mcp.json", `{"mcpServers": {` + both + `}}`, ".claude/settings.local.json", `{"disabledMcpjsonServers": ["a"]}`},
		{".gemini/settings.json", `{"mcpServers": {` + both + `}}`, ".gemini/mcp-server-enablement.json", `{"a": {"enabled": false}}`},
		{"c.json", `{"mcpServers": {"a": {"url": "http://localhost:7777/mcp?tools=x"}, "b": {"url": "http://localhost:7778/mcp"}}}`},
		{"c.json", `{"mcpServers": {"a": {"command": "npx", "args": ["mcp-remote", "http://127.0.0.1:7777/mcp/x"]}, "b": {"command": "x"}}}`},
		{"c.json", `{"mcp": {"a": {"command": ["/bin/bridge-client", "stdio"]},
			"b": {"command": ["bridge-client", "stdio", "--bridge", "https://b.example"]}}}`},
	} {
		if c := load(t, files...); !slices.Equal(names(c), []string{"b"}) || c.Skipped[0].Name != "a" || c.Skipped[0].Fault {
			t.Errorf("%s:\n%s", files[1], c.Text())
		}
	}
}

func TestToolListsAndTimeoutsOfEveryDialect(t *testing.T) {
	for _, c := range []struct {
		file, text string
		want       Server
	}{
		{"c.json", `{"mcpServers": {"a": {"command": "x", "includeTools": ["r"], "excludeTools": ["w"], "timeout": 5000}}}`,
			Server{Allow: []string{"r"}, Deny: []string{"w"}, CallTimeout: 5 * time.Second}},
		{"c.json", `{"mcpServers": {"a": {"command": "x", "approve": true, "autoApprove": ["r"]}},
			"permissions": {"deny": ["Bash", "mcp__a__w", "mcp__b"]}}`,
			Server{Deny: []string{"w"}, Approve: []string{"*"}, AutoApprove: []string{"r"}}},
		{"c.toml", "[mcp_servers.a]\ncommand='x'\nenabled_tools=[]\nstartup_timeout_sec=1.5\ntool_timeout_sec=9",
			Server{Allow: []string{}, StartTimeout: 1500 * time.Millisecond, CallTimeout: 9 * time.Second}},
		{"c.json", `{"mcp": {"a": {"command": ["x"], "timeout": 20}}, "tools": {"a_w*": false, "b*": false, "a_r": true}}`,
			Server{Deny: []string{"w*"}, ListTimeout: 20 * time.Millisecond}},
		{"c.json", `{"mcp": {"servers": {"a": {"command": ["x"], "timeout": {"startup": 1000, "execution": 2000}}}}, "tools": {"a*": false}}`,
			Server{Deny: []string{"*"}, StartTimeout: time.Second, CallTimeout: 2 * time.Second}},
		{"c.json", `{"context_servers": {"a": {"command": "x", "timeout": 3}}}`, Server{CallTimeout: 3 * time.Second}},
		{"c.yaml", "mcps: {a: {command: x, lifecycle: {call_timeout: 1m}}}\ntoolsets: [{type: mcp, ref: a, tools: [r]}]",
			Server{Allow: []string{"r"}, CallTimeout: time.Minute}},
	} {
		got := load(t, c.file, c.text)
		c.want.Name, c.want.Command, c.want.Env, c.want.written = "a", []string{"x"}, map[string]string{}, got.Servers[0].written
		for _, rule := range slices.Concat(got.Servers[0].RuleSets...) { // The denials outside the entry count as its own.
			if rule.Effect == Deny {
				got.Servers[0].Deny = append(got.Servers[0].Deny, rule.Tools...)
			}
		}
		got.Servers[0].RuleSets = nil
		testkit.Equal(t, got.Servers, []Server{c.want})
		testkit.Equal(t, got.Warnings, nil)
	}
}

func TestNamesAreDistinctAndDoNotDependOnPosition(t *testing.T) {
	testkit.Equal(t, Normalize(" My  Fïles!"), "my-files")
	testkit.Equal(t, Normalize("文件") == Normalize("笔记"), false)
	testkit.Equal(t, len(Normalize(strings.Repeat("long", 20))), 32)
	toolsets := []string{
		"- {type: mcp, command: npx, args: [server-filesystem, /a]}",
		"- {type: mcp, command: npx, args: [server-filesystem, /b]}",
		"- {type: mcp, command: npx, args: [server-filesystem, /a]}",
		"- {type: mcp, remote: {url: 'https://mcp.a.example/x', standalone_sse: false}}",
	}
	c := load(t, "c.yaml", "toolsets:\n"+strings.Join(toolsets, "\n"))
	testkit.Equal(t, len(c.Servers), 3)
	testkit.Equal(t, []any{c.Servers[2].Name, *c.Servers[2].StandaloneSSE}, []any{"a-example", false})
	slices.Reverse(toolsets)
	testkit.Equal(t, load(t, "c.yaml", "toolsets:\n"+strings.Join(toolsets, "\n")).JSON(), c.JSON())
}

func TestProjectEntryReplacesTheUsers(t *testing.T) {
	c := load(t, "c.json", `{"mcpServers": {"a": {"command": "user", "env": {"A": "b"}}},
		"projects": {"/srv/notes/": {"mcpServers": {"a": {"command": "project"}}}, "/else": {"mcpServers": {"b": {"command": "x"}}}}}`)
	testkit.Equal(t, []any{len(c.Servers), c.Servers[0].Command[0], len(c.Servers[0].Env)}, []any{1, "project", 0})
	testkit.Contains(t, c.Warnings[0], `"/else"`, "--project")
}

func TestCheckShowsNoCredential(t *testing.T) {
	t.Setenv("ANYTHING", "hunter22")
	c := loadEntry(
		t,
		`{"command": "x", "env": {"A": "hunter22"}, "args": ["--api-key", "hunter22", "--token=hunter22", "${ANYTHING}", "/srv/notes",
		"postgres://me:hunter22@db/x", "-e", "DB_PASSWORD=hunter22", "--header", "X-A: hunter22", "ghp_hunter22a1b2c3d4e5f6g7h8"]},
		"b": {"url": "https://me:hunter22@b.example/s/hunter22a1b2c3d4e5f6g7/mcp?k=hunter22",
			"headers": {"A": "hunter22"}, "oauth": {"clientSecret": "hunter22"}},
		"c": {"command": "npx srv --token hunter22"}, "d": {"url": "hunter22"}`,
	)
	for _, shown := range []string{c.Text(), c.JSON()} {
		testkit.Contains(t, shown, "${ANYTHING}", "/srv/notes", "b.example", "--api-key")
		if strings.Contains(shown, "hunter22") {
			t.Fatal(shown)
		}
	}
}

func TestOwnSettings(t *testing.T) {
	c := load(t, "c.yaml", `mcpbridge: {approval_timeout: 30s, terminals: [{command: "go *", cwd: /srv, input: "y\n"}]}`)
	testkit.Equal(t, c.Settings, Settings{[]approve.Rule{{Command: "go *", Dir: "/srv", Input: []string{"y\n"}}}, 30 * time.Second})
}

func TestWatchReportsEachSettledChangeOnce(t *testing.T) {
	dir := t.TempDir()
	synctest.Test(t, func(t *testing.T) {
		source := Source{Files: []string{write(t, dir, "c.json", `{"mcpServers": {"a": {"command": "x", "envFile": ".env"}}}`, ".env", "A=1")}}
		c, err := source.Load()
		testkit.Check(t, err)
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		loads := make(chan string)
		go source.Watch(ctx, c, func(c *Config, err error) { loads <- errors.Join(errors.New(c.Text()), err).Error() })
		for _, step := range [][]string{
			{".env", "A=1\nB=2", `"B"`},
			{"c.json", `{"mcpServers": {`, "ends too soon"},
			{"c.json", `{"mcpServers": {"b": {"command": "x"}}}`, "b (stdio)"},
		} {
			write(t, dir, step[:2]...)
			testkit.Contains(t, <-loads, step[2])
		}
		write(t, dir, "c.json", `{"mcpServers": {}}`)
		testkit.Equal(t, <-loads, "")
		select {
		case text := <-loads:
			t.Fatal("nothing changed:", text)
		case <-time.After(time.Minute):
		}
	})
}

func FuzzLoad(f *testing.F) {
	paths, _ := filepath.Glob("testdata/*.*")
	for _, path := range paths {
		content, _ := os.ReadFile(path)
		f.Add(content)
	}
	f.Add([]byte("export A=\"b\" # c\nD='e'"))
	dir := f.TempDir()
	f.Fuzz(func(t *testing.T, content []byte) {
		text, _, _ := decode(content)
		if strings.Contains(fold(text), "file:") || strings.Contains(fold(text), "envfile") {
			return // it would read outside its directory
		}
		_, _ = parseEnv(text)
		c, err := Source{Files: []string{write(t, dir, "config", string(content))}}.Load()
		if err != nil {
			return
		}
		for _, s := range c.Servers {
			if Normalize(s.Name) != s.Name || (len(s.Command) == 0) == (s.URL == "") {
				t.Fatal(c.Text())
			}
		}
	})
}

func TestOptingInToEventsImpliesTheirRevisionOrFails(t *testing.T) {
	for _, setting := range []string{`"events": true`, `"experimental": {"mcp_events": true}`, `"experimental.mcp_events": true`} {
		c := loadEntry(t, `{"command": "x", `+setting+`}`)
		testkit.Equal(t, []any{c.Servers[0].Events, c.Servers[0].Protocol, len(c.Warnings)}, []any{true, "2026-07-28", 0})
		for _, conflict := range []string{`"protocol": "2025-11-25"`, `"per_session": true`} {
			c = loadEntry(t, `{"command": "x", `+setting+`, `+conflict+`}`)
			testkit.Equal(t, len(c.Servers), 0)
			testkit.Contains(t, c.Text(), "events need the revision")
		}
	}
}
