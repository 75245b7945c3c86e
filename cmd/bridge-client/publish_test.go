package main

import (
	"fmt"
	"strings"
	"testing"

	"github.com/mcpbridge/mcpbridge/internal/client/config"
	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

func entryOf(t *testing.T, args ...string) (*config.Config, error) {
	one := &serverFlags{}
	flags := one.flags()
	testkit.Check(t, flags.Parse(args))
	return one.entry(flags, flags.Args())
}

func TestFlagsDescribeAServerAsAnEntryDoes(t *testing.T) {
	c, err := entryOf(t, "--name=a", "--url=https://a.example/mcp", "--standalone-sse=false", "--allow-tools=", "--deny-tools=w*, delete",
		"--header=x-team: red", "--header=X-TEAM:  blue: 1, 2 ")
	testkit.Check(t, err)
	testkit.Equal(t, c.Servers, []config.Server{{
		Name: "a", URL: "https://a.example/mcp", Command: []string{}, StandaloneSSE: new(false),
		Allow: []string{}, Deny: []string{"w*", "delete"}, Headers: map[string]string{"X-Team": "blue: 1, 2"},
	}})
}

func TestMistakeInTheFlagsOfAServerIsNamedAndNotQuoted(t *testing.T) {
	const remote = "--name=a --url=https://a.example "
	for args, want := range map[string]string{
		"--url=https://a.example":              "--name",
		"--name=a --url=s3cret":                "http or https",
		remote + "--transport=ws":              "http or sse",
		remote + "--header=s3cret":             "Name: value",
		remote + "--header=:s3cret":            "Name: value",
		remote + `--header="A":s3cret`:         "Name: value",
		remote + "--header=A:s3cret\nB:c":      "Name: value",
		"--name=a --header=A:s3cret -- x":      "need --url",
		"--name=a --standalone-sse=false -- x": "need --url",
	} {
		_, err := entryOf(t, strings.Split(args, " ")...)
		testkit.Contains(t, fmt.Sprint(err), want)
		testkit.Equal(t, strings.Contains(err.Error(), "s3cret"), false)
	}
}
