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
	. "github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

func TestTokenCommandsPrintJSONAndNameTheirMistakes(t *testing.T) {
	registry, err := attach.New(attach.Options{})
	Check(t, err)
	defer registry.Close()
	handler, err := bridge.New(registry, bridge.Options{Token: Token})
	Check(t, err)
	server := httptest.NewServer(handler)
	defer server.Close()
	t.Setenv(tokenfile.Variable, Token)
	run := func(args string) (wire.Raw, error) {
		out, err := os.Create(filepath.Join(t.TempDir(), "out"))
		Check(t, err)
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
	Check(t, err)
	JSON(t, none, `{"tokens":[]}`)
	made, err := run("create --json --tool fs_* --ttl 1h --label ci")
	Check(t, err)
	Equal(t, []any{Texts(made.Get("scope", "call", "tools")), made.Get("expires").IsString()}, []any{[]string{"fs_*"}, true})
	Contains(t, made.Get("token").Text(), "mcpb_"+made.Get("id").Text())
	all, err := run("list --json")
	Check(t, err)
	JSON(t, all, `{"tokens":[`+string(made.Object().Without("token").Raw())+`]}`)

	for args, want := range map[string]string{
		"create": "say what", "create --tool a --origin b": "need --attach", "create --administer --session s": "--session needs",
		"create --tool a --ttl=": "--ttl needs", "create --tool a --tenant=": "--tenant needs", "revoke ci": "not a token's ID",
		"list --bridge " + server.URL + "/elsewhere": "base URL",
	} {
		_, err := run(args)
		Contains(t, fmt.Sprint(err), want)
	}
	t.Setenv(tokenfile.Variable, Token+"x")
	_, err = run("list")
	Contains(t, fmt.Sprint(err), "missing or wrong")
}
