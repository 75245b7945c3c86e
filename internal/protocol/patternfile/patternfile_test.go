package patternfile

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"
)

const (
	sample = `# A comment
name: café
expires: 2030-01-01T00:00:00Z
once: True
notFollowedBy:
  first: &step {event: a.b, arguments: {n: 9007199254740993}}
  then:
    <<: *step
    where: event.data.x == "y"
  within: 5m
`
	want = `{"name":"café","expires":"2030-01-01T00:00:00Z","once":true,` +
		`"notFollowedBy":{"first":{"event":"a.b","arguments":{"n":9007199254740993}},` +
		`"then":{"where":"event.data.x == \"y\"","event":"a.b","arguments":{"n":9007199254740993}},"within":"5m"}}`
)

func TestAFileAsPeopleSaveItReadsLikeACleanOne(t *testing.T) {
	var tabbed bytes.Buffer
	if err := json.Indent(&tabbed, []byte(want), "", "\t"); err != nil {
		t.Fatal(err)
	}
	for name, text := range map[string]string{
		"clean":        sample,
		"BOM and CRLF": "\ufeff" + strings.ReplaceAll(sample, "\n", "\r\n"),
		"markers":      "---\n" + sample + "...\n---\n",
		"fenced":       "```yaml\n" + sample + "```\n",
		"pasted":       strings.ReplaceAll(sample, "  ", "\u00a0\u00a0"),
		"JSON":         tabbed.String(),
	} {
		var got bytes.Buffer
		if documents, err := Read(text); err != nil || len(documents) != 1 || json.Compact(&got, documents[0]) != nil || got.String() != want {
			t.Errorf("%s: got %s, %v", name, documents, err)
		}
	}
	if documents, err := Read(sample + "---\n" + sample); len(documents) != 2 {
		t.Errorf("got %s, %v", documents, err)
	}
}

var refused = map[string]string{
	"# nothing\n":               "it holds no pattern",
	"- name: a\n":               "line 1: a pattern is a mapping",
	"a:\n\tb: c\n":              "indent with spaces",
	"where: !event.data.ok\n":   "line 1: YAML takes a leading ! for a tag",
	"name: a\nname: b\n":        `line 2: the key "name" is given twice`,
	"arguments: {zip: 01234}\n": `"01234" could be a number or a text`,
	"a: &a [*a]\n":              "expands past the limit",
	"{[a]: b}":                  "a key must be a plain word",
}

func TestABadFileIsRefusedWithItsLine(t *testing.T) {
	for text, want := range refused {
		if _, err := Read(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %s", text, err, want)
		}
	}
}

func FuzzRead(f *testing.F) {
	f.Add(sample)
	for text := range refused {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		documents, _ := Read(text)
		for _, document := range documents {
			if !json.Valid(document) || !document.IsObject() {
				t.Fatalf("%q gave %s", text, document)
			}
		}
	})
}
