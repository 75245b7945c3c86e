package main

import (
	"fmt"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/mcpbridge/mcpbridge/attach"
	"github.com/mcpbridge/mcpbridge/bridge"
	"github.com/mcpbridge/mcpbridge/internal/base/tokenfile"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

func TestTokenCommandsPrintJSONAndNameTheirMistakes(t *testing.T) {
	registry, err := attach.New(attach.Options{})
	testkit.Check(t, err)
	defer registry.Close()
	handler, err := bridge.New(registry, bridge.Options{Token: testkit.Token})
	testkit.Check(t, err)
	server := httptest.NewServer(handler)
	defer server.Close()
	t.Setenv(tokenfile.Variable, testkit.Token)
	run := func(args string) (wire.Raw, error) {
		out, err := os.Create(filepath.Join(t.TempDir(), "out"))
		testkit.Check(t, err)
		defer out.Close()
		defer func(stdout *os.File) { os.Stdout = stdout }(os.Stdout)
		os.Stdout = out
		cmd, words := tokenCommand(), strings.Fields(args)
		cmd.SilenceErrors, cmd.SilenceUsage = true, true
		cmd.SetArgs(append([]string{words[0], "--bridge", server.URL}, words[1:]...))
		err = cmd.ExecuteContext(t.Context())
		return wire.Raw(strings.TrimSpace(read(t, out.Name()))), err
	}
	none, err := run("list --json")
	testkit.Check(t, err)
	testkit.JSON(t, none, `{"tokens":[]}`)
	made, err := run("create --json --tool fs_* --ttl 1h --label ci")
	testkit.Check(t, err)
	testkit.Equal(t, []any{testkit.Texts(made.Get("scope", "call", "tools")), made.Get("expires").IsString()}, []any{[]string{"fs_*"}, true})
	testkit.Contains(t, made.Get("token").Text(), "mcpb_"+made.Get("id").Text())
	all, err := run("list --json")
	testkit.Check(t, err)
	testkit.JSON(t, all, `{"tokens":[`+string(made.Object().Without("token").Raw())+`]}`)

	for args, want := range map[string]string{
		"create": "say what", "create --tool a --origin b": "need --attach", "create --administer --session s": "--session needs",
		"create --tool a --ttl=": "--ttl needs", "create --tool a --tenant=": "--tenant needs", "revoke ci": "not a token's ID",
		"list --bridge " + server.URL + "/elsewhere": "base URL",
	} {
		_, err := run(args)
		testkit.Contains(t, fmt.Sprint(err), want)
	}
	t.Setenv(tokenfile.Variable, testkit.Token+"x")
	_, err = run("list")
	testkit.Contains(t, fmt.Sprint(err), "missing or wrong")
}
