package flagfile

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/spf13/pflag"

	"github.com/mcpbridge/mcpbridge/internal/cli"
	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

// read returns what a file sets, after these arguments.
func read(text string, args ...string) (string, error) {
	top, named := pflag.NewFlagSet("", pflag.ContinueOnError), map[string]*pflag.FlagSet{}
	top.String("public-url", "", "a `URL`")
	top.String("audit", "", "a `file`")
	top.StringArray("reserve", nil, "")
	top.Bool("no-auth", false, "")
	top.Duration("keepalive", 0, "")
	top.Int("max-calls", 0, "")
	format := Format{Flags: top, Hints: map[string]string{"token": "set the variable"}, Section: Section{
		Key: "tenants",
		Check: func(name string) error {
			return map[bool]error{true: errors.New("a bad name")}[name == "" || strings.Contains(name, " ")]
		},
		Flags: func(name string) *pflag.FlagSet {
			named[name] = pflag.NewFlagSet("", pflag.ContinueOnError)
			named[name].Int("max-calls", 0, "")
			named[name].Var(new(cli.Bytes), "max-size", "")
			return named[name]
		},
	}}
	err := errors.Join(top.Parse(args), format.read("/etc/x/b.yaml", []byte(text)))
	var set []string
	named[""] = top
	for _, name := range slices.Sorted(maps.Keys(named)) {
		named[name].VisitAll(func(f *pflag.Flag) {
			if f.Changed {
				set = append(set, strings.TrimPrefix(fmt.Sprint(name, ".", f.Name, "=", f.Value), "."))
			}
		})
	}
	return strings.Join(set, " "), err
}

const (
	sample = `# größe
public-url: https://a.example/größe
audit: logs/audit
reserve:
  - a
  - b
no-auth: true
tenants:
  acme:
    max-size: 2GiB
`
	sampleSets = "audit=/etc/x/logs/audit no-auth=true public-url=https://a.example/größe reserve=[a,b] acme.max-size=2GiB"
)

var saved = map[string]string{
	"clean":              sample,
	"Notepad":            "\ufeff" + strings.ReplaceAll(sample, "\n", "\r\n"),
	"PowerShell":         asUTF16("\ufeff" + strings.ReplaceAll(sample, "\n", "\r\n")),
	"from a page":        strings.ReplaceAll(sample, " ", "\u00a0") + "\u200b",
	"from Markdown":      "```yaml\n" + sample + "```\n",
	"with markers":       "---\n" + sample + "---\n",
	"with stray blanks":  strings.ReplaceAll(sample, "\n", " \n\t\n"),
	"with another truth": strings.Replace(sample, "true", "Yes", 1),
	"JSON": "\t{\n\t// a comment\n\t\"$schema\": \"x\", \"public-url\":\"https:\\/\\/a.example/gr\\u00f6ße\", \"audit\": \"logs/audit\",\n" +
		`"reserve": ["a", "b",], "no-auth": true, "tenants": {"acme": {"max-size": 2147483648}}}`,
}

func asUTF16(text string) string {
	var out []byte
	for _, unit := range utf16.Encode([]rune(text)) {
		out = append(out, byte(unit), byte(unit>>8))
	}
	return string(out)
}

func TestFileReadsTheSameHoweverItWasSaved(t *testing.T) {
	for name, text := range saved {
		got, err := read(text)
		testkit.Equal(t, fmt.Sprint(name, got, err), fmt.Sprint(name, sampleSets, nil))
	}
}

func TestShortForms(t *testing.T) {
	t.Setenv("HOME", "/home/me")
	const anchors = "tenants:\n  a: &big {max-calls: 9, max-size: 1}\n  b: *big\n  c: {<<: *big, max-size: 2}"
	for text, want := range map[string]string{
		"# nothing yet": "", "tenants:": "", "reserve: a": "reserve=[a]", "audit: - # output": "audit=-", "audit: ~/log": "audit=/home/me/log",
		anchors: "a.max-calls=9 a.max-size=1 b.max-calls=9 b.max-size=1 c.max-calls=9 c.max-size=2",
	} {
		got, err := read(text)
		testkit.Check(t, err)
		testkit.Equal(t, got, want)
	}
}

func TestFlagThatIsSetKeepsItsValue(t *testing.T) {
	got, err := read("reserve: [a, b]\nno-auth: true\nkeepalive: 1s", "--reserve=c", "--no-auth=false")
	testkit.Check(t, err)
	testkit.Equal(t, got, "keepalive=1s no-auth=false reserve=[c]")
}

var faulty = map[string]string{
	"keepalvie: 1s\ncalls: 1": "\"keepalive\"?\n/etc/x/b.yaml:2: calls: there is no such setting; did you mean \"max-calls\"?",

	"\npublic_url: s3cret":                     `b.yaml:2: public_url: there is no such setting; did you mean "public-url"?`,
	"\ufeff \n":                                "b.yaml is empty",
	"tenant: {}":                               `did you mean "tenants"?`,
	"colour: red":                              "--help lists them",
	"token: s3cret":                            "b.yaml:1: token: there is no such setting; set the variable",
	"keepalive: 15":                            "b.yaml:1: keepalive: it takes a time with its unit",
	"max-calls: s3cret":                        "max-calls: it takes a whole number",
	"no-auth: s3cret":                          "no-auth: it takes true or false",
	"audit:\nno-auth: true":                    "b.yaml:1: audit: it has no value",
	"audit: [a, b]":                            "audit: it takes a plain value",
	"reserve:\n- a\n- b: s3cret":               "b.yaml:3: reserve: it takes a plain value",
	"audit: a\n\naudit: b":                     "b.yaml:3: audit: it is on line 1 too",
	"public-url: ${s3cret}":                    "variables are not expanded",
	"public-url: \u201cs3cret\u201d":           "curly quotes",
	"public-url:s3cret":                        `b.yaml:1: it takes lines of "key: value"`,
	"audit: a\n---\naudit: b":                  "b.yaml:2: a second document",
	"audit: *s3cret":                           "single quotes",
	"tenants:\n\ta: {}":                        "b.yaml:2: found character that cannot start any token; indent with spaces",
	"tenants: [a]":                             `tenants: it takes lines of "key: value"`,
	"tenants:\n  a b: {}":                      "b.yaml:2: tenants.a b: a bad name",
	"tenants:\n  a:\n    max-size: 1GB":        "b.yaml:3: tenants.a.max-size: a size is",
	"tenants:\n  a:\n    audit: x":             "tenants.a.audit: there is no such setting here; it belongs at the top",
	"tenants:\n  a:\n    colour: red":          "here; there are max-calls, max-size",
	"tenants:\n  a: &a\n    <<: *a":            "nested past the limit",
	"{\n\"audit\": \"a\",\n/* b */\n\"c\": 1}": "b.yaml:4: c: there is no such setting",
	"\n# gr\xf6\xdfe":                          "line 2 is neither UTF-8 nor UTF-16",
}

func TestFaultsNameTheFileLineAndKeyAndQuoteNoValue(t *testing.T) {
	for text, want := range faulty {
		_, err := read(text)
		testkit.Contains(t, fmt.Sprint(err), "/etc/x/b.yaml", want)
		testkit.Equal(t, strings.Contains(err.Error(), "s3cret"), false)
	}
}

func TestLimitsOfAFile(t *testing.T) {
	_, err := read("{}" + strings.Repeat("\x00", MaxSize-2))
	testkit.Check(t, err)
	large := filepath.Join(t.TempDir(), "large.yaml")
	testkit.Check(t, os.WriteFile(large, make([]byte, MaxSize+1), 0o600))
	testkit.Contains(t, fmt.Sprint(Format{}.Load(large)), "limit of 1 MiB")
	_, err = read(strings.Repeat("[", maxBrackets+1))
	testkit.Contains(t, fmt.Sprint(err), "limit of 100000")
	_, err = read(strings.Repeat("what: 1\n", 100))
	testkit.Equal(t, strings.Count(err.Error(), "\n"), maxFaults-1)
	bomb := "tenants:\n  a0: &a0 {}\n"
	for i := range 8 {
		bomb += fmt.Sprintf("  a%d: &a%[1]d {<<: [%s]}\n", i+1, strings.Repeat(fmt.Sprintf("*a%d,", i), 20))
	}
	_, err = read(bomb)
	testkit.Contains(t, fmt.Sprint(err), "expands past the limit")
}

func FuzzRead(f *testing.F) {
	for _, text := range slices.Concat(slices.Collect(maps.Values(saved)), slices.Collect(maps.Keys(faulty))) {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if _, err := read(text); err != nil && !strings.HasPrefix(err.Error(), "/etc/x/b.yaml") {
			t.Fatalf("the error does not name the file: %v", err)
		}
	})
}
