package e2e

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/mcpbridge/mcpbridge/internal/test/servers"
	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

// TestRecipeForTwoUsersBehindNginx runs the file and the commands of docs/team.md, with other addresses.
func TestRecipeForTwoUsersBehindNginx(t *testing.T) {
	t.Parallel()
	manual, err := os.ReadFile("../../../docs/team.md")
	testkit.Check(t, err)
	dir, listen, proxy := t.TempDir(), servers.FreeAddress(t), servers.FreeAddress(t)
	public := "http://" + proxy + "/team"
	local := strings.NewReplacer("127.0.0.1:7777", listen, "https://bridge.example.com", public,
		"npx -y @modelcontextprotocol/server-filesystem", peer("mcp-server-filesystem"))
	var blocks []string
	for _, block := range regexp.MustCompile("(?s)```\\w+\n(.*?)```").FindAllStringSubmatch(string(manual), -1) {
		blocks = append(blocks, local.Replace(block[1]))
	}
	config, tokens, hosts, calls := blocks[0], blocks[1], strings.Split(strings.TrimSpace(blocks[2]), "\n"), blocks[3]

	testkit.Check(t, os.WriteFile(filepath.Join(dir, "bridge.yaml"), []byte(config), 0o600))
	start(t, nil, built("bridge-server"), "--config", filepath.Join(dir, "bridge.yaml")).await("listening on")
	servers.StartNginx(t, servers.Proxy{Upstreams: []string{listen}, Address: proxy, Prefix: "/team"})

	env := []string{"PATH=" + bin + ":" + os.Getenv("PATH"), "XDG_CONFIG_HOME=" + t.TempDir()}
	inDir := "cd '" + dir + "'\n"
	made := run(t, 0, env, "sh", "-ec", inDir+"mkdir ada bob wiki\n"+tokens+`echo "ADA=$ADA BOB=$BOB WIKI=$WIKI"`)
	env = append(env, strings.Fields(made)...)
	setUp := inDir + hosts[0] + "\n"
	for _, host := range hosts[1:] { // Each is a process of the test's, so that it ends with the test.
		start(t, env, "sh", "-ec", setUp+"exec env "+strings.TrimSuffix(host, "&")).await("msg=attached")
	}

	said := run(t, 0, env, "sh", "-ec", setUp+calls)
	reached := regexp.MustCompile(regexp.QuoteMeta(filepath.Base(dir))+`/(\w+)`).FindAllStringSubmatch(said, -1)
	var order []string
	for _, match := range reached {
		order = append(order, match[1])
	}
	testkit.Equal(t, order, []string{"ada", "bob", "wiki"})
	testkit.Contains(t, said, public+"/#login=")
	testkit.Contains(t, run(t, 0, env, "sh", "-ec", inDir+"bridge-server login --config bridge.yaml"), public+"/#login=")
}
