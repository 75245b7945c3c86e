//go:build unix

package e2e

import (
	"flag"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

const module = "github.com/mcpbridge/mcpbridge"

var archive = flag.String("archive", "", "the absolute path of a release archive for this system, to test in the place of go install")

// printed returns the standard output of a command that must succeed.
func printed(t *testing.T, dir string, env []string, name string, args ...string) string {
	t.Helper()
	var complaints strings.Builder
	cmd := command(env, name, args...)
	cmd.Dir, cmd.Stderr = dir, &complaints
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s%s", cmd.Args, err, out, &complaints)
	}
	return strings.TrimSpace(string(out))
}

// goInstall tags the working tree in a repository of its own, and installs that version into dir.
func goInstall(t *testing.T, dir string) (version string) {
	repo, fetched := t.TempDir(), t.TempDir()
	git := []string{"GIT_CONFIG_GLOBAL=" + os.DevNull, "GIT_DIR=" + repo, "GIT_INDEX_FILE=" + repo + "/index"}
	printed(t, repo, git, "git", "init", "--bare")
	printed(t, "../../..", git, "git", "--work-tree=.", "add", "--all")
	tree := printed(t, repo, git, "git", "write-tree")
	version = "v0.1.0-tree" + tree[:12] // so the same files are compiled only once
	printed(
		t,
		repo,
		git,
		"git",
		"tag",
		version,
		printed(t, repo, git, "git", "-c", "user.name=test", "-c", "user.email=test@example.com", "commit-tree", "-m", "test", tree),
	)

	// Go clones into a cache that is thrown away, so that the user's never has this repository.
	printed(t, dir, []string{
		git[0], "GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=url.file://" + repo + ".insteadOf", "GIT_CONFIG_VALUE_0=https://" + module,
		"GOMODCACHE=" + fetched, "GOPROXY=direct", "GOSUMDB=off", "GOFLAGS=-modcacherw", "GOTOOLCHAIN=local",
	}, filepath.Join(printed(t, ".", nil, "go", "env", "GOROOT"), "bin", "go"), "mod", "download", module+"@"+version)

	// It builds in the user's, where the dependencies are compiled already for the race detector, and with no network.
	printed(t, ".", nil, "go", "mod", "graph") // which fetches each go.mod that is missing
	cache := printed(t, ".", nil, "go", "env", "GOMODCACHE")
	t.Cleanup(func() {
		left, _ := filepath.Glob(filepath.Join(cache, "cache/download", module, "@v", version+".*"))
		for _, path := range append(left, filepath.Join(cache, "cache/download", module, "@v/list"), filepath.Join(cache, module+"@"+version)) {
			testkit.Check(t, os.RemoveAll(path))
		}
	})
	printed(t, dir, []string{
		"GOBIN=" + dir, "GOPROXY=file://" + fetched + "/cache/download,file://" + cache + "/cache/download", "GONOPROXY=none", "GOSUMDB=off",
	}, "go", "install", "-modcacherw", "-race", "-ldflags=-w", module+"/cmd/...@"+version)
	return version
}

func unpack(t *testing.T, dir string) (version string) {
	printed(t, dir, nil, "tar", "-xzf", *archive)
	for _, name := range []string{"bridge-server", "bridge-client"} {
		completions := map[string]string{"bash": name + ".bash", "zsh": "_" + name, "fish": name + ".fish", "powershell": name + ".ps1"}
		for shell, file := range completions {
			testkit.Equal(t, printed(t, dir, nil, "cat", "completions/"+file), printed(t, dir, nil, "./"+name, "completion", shell))
		}
	}
	testkit.Contains(t, printed(t, dir, nil, "cat", "LICENSE", "README.md", "docs/install.md"), "MIT License", "# mcpbridge", "# Install")
	return "v" + strings.Split(filepath.Base(*archive), "_")[1]
}

func TestInstalledCommandsRunTheMainJob(t *testing.T) {
	t.Parallel()
	dir, install := t.TempDir(), goInstall
	if *archive != "" {
		install = unpack
	}
	version := install(t, dir)
	for _, name := range []string{"bridge-server", "bridge-client"} {
		testkit.Equal(t, printed(t, dir, nil, "./"+name, "--version"), name+" version "+version)
	}

	// They run away from the checkout, and find each other's token in a new home.
	env := []string{"HOME=" + t.TempDir(), "XDG_CONFIG_HOME="}
	launch := func(args ...string) *process {
		return start(t, env, "sh", append([]string{"-c", `cd "$0" && exec "$@"`, dir}, args...)...)
	}
	url := launch("./bridge-server", "--listen", "127.0.0.1:0").await(`listening on (\S+)\n`)
	env = append(env, "MCPBRIDGE_BRIDGE="+url)
	launch("./bridge-client", "--name", "fs", "--", peer("mcp-server-filesystem"), ".").await("msg=attached")
	testkit.Check(t, os.WriteFile(filepath.Join(dir, "note.txt"), []byte("installed"), 0o600))
	testkit.Equal(t, printed(t, dir, env, "./bridge-client", "call", "fs_read_text_file", `{"path": "note.txt"}`), "installed")

	served := func(path, source string) string {
		request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, url+"/"+path, nil)
		testkit.Check(t, err)
		response, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(request)
		testkit.Check(t, err)
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		testkit.Check(t, err)
		testkit.Contains(t, string(body), printed(t, "../../../web/dist", nil, "cat", source))
		return string(body)
	}
	links := regexp.MustCompile(`(?:src|href)="(console/[^"]+)"`).FindAllStringSubmatch(served("", "console/index.html"), -1)
	testkit.Equal(t, len(links) >= 2, true)
	for _, link := range links {
		served(link[1], link[1])
	}
	served("mcpbridge.js", "mcpbridge.js")
}
