package proc

import (
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

func TestMain(m *testing.M) {
	if os.Getenv("PROC_ECHO") != "" {
		_, _ = os.Stdout.WriteString(strings.Join(os.Args[1:], "|"))
		return
	}
	os.Exit(m.Run())
}

func TestBatchScriptsArgumentsStayInsideQuotes(t *testing.T) {
	line, err := batchLine(`C:\Program Files\nodejs\npx.cmd`, []string{"-y", `a&b "c"`, "", `C:\dir\`, `\"`, "%PATH%"})
	testkit.Check(t, err)
	testkit.Equal(
		t,
		line,
		`cmd.exe /d /e:on /v:off /s /c ""C:\Program Files\nodejs\npx.cmd" -y "a&b ""c""" "" "C:\dir\\" "\\""" "%%cd:~,%PATH%%cd:~,%""`,
	)
	_, err = batchLine("npx.cmd", []string{"a\nb"})
	testkit.Contains(t, err.Error(), "line break")
}

// On Windows the script is a .cmd, as npx is.
func TestScriptOnTheEntrysPathGetsItsArgumentsIntact(t *testing.T) {
	self, err := os.Executable()
	testkit.Check(t, err)
	dir := filepath.Join(t.TempDir(), "with space")
	name, script := "launcher", "#!/bin/sh\nexec '"+self+"' \"$@\""
	commands := [][]string{{"launcher", "-y", `a&b "c"`, "d e"}}
	if runtime.GOOS == "windows" {
		name, script = "launcher.cmd", `@"`+self+`" %*`
		commands = append(commands, []string{"cmd", "/c", "launcher", "-y", "d e"})
	}
	testkit.Check(t, os.Mkdir(dir, 0o700))
	testkit.Check(t, os.WriteFile(filepath.Join(dir, name), []byte(script), 0o700))
	for i, command := range commands {
		cmd, err := Command(command, map[string]string{"PATH": dir, "PROC_ECHO": "1"}, "")
		testkit.Check(t, err)
		var out strings.Builder
		cmd.Stdout = &out
		family, err := Start(cmd, cmd.Start)
		testkit.Check(t, err)
		testkit.Check(t, cmd.Wait())
		family.Kill()
		testkit.Equal(t, out.String(), []string{`-y|a&b "c"|d e`, "-y|d e"}[i])
	}
}
