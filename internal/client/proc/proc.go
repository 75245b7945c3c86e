// Package proc starts child processes so that none of their descendants outlives this process.
//
// [Command] or [Shell] prepares a command, and [Start] runs it and returns its [Family]: the child
// with everything that it starts. On Windows a family is a job object. On Unix it is a session, and
// a second process, set up by [Guard], kills the families if this one is killed.
package proc

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
)

// withheld are the names that were given to [Withhold].
var withheld []string

// Withhold keeps these variables of our own from every child. It must be called before the first is prepared.
func Withhold(names []string) { withheld = names }

// isWithheld reports whether a variable, given as NAME=value, is not for children.
func isWithheld(variable string) bool {
	name, _, _ := strings.Cut(variable, "=")
	return strings.HasPrefix(strings.ToUpper(name), "MCPBRIDGE_") || slices.Contains(withheld, name)
}

// Command prepares a command that runs with no shell, and inherits no MCPBRIDGE_* or withheld variable. env
// adds variables. An empty dir is the working directory.
func Command(command []string, env map[string]string, dir string) (*exec.Cmd, error) {
	if info, err := os.Stat(dir); dir != "" && (err != nil || !info.IsDir()) {
		return nil, fmt.Errorf("there is no directory %q to run it in", dir)
	}
	path, err := Find(command[0], env, dir)
	if err != nil {
		return nil, err
	}
	cmd := &exec.Cmd{Path: path, Args: command, Dir: dir}
	cmd.Env = slices.DeleteFunc(cmd.Environ(), isWithheld)
	for name, value := range env {
		cmd.Env = append(cmd.Env, name+"="+value)
	}
	cmd.Env = cmd.Environ() // this drops the duplicates
	return cmd, wrapBatchScript(cmd)
}

// Find returns the path of a program as a child with this environment and directory would find it.
func Find(program string, env map[string]string, dir string) (string, error) {
	if filepath.Base(program) != program {
		if !filepath.IsAbs(program) {
			program, _ = filepath.Abs(filepath.Join(dir, program)) // if that fails, so does the search
		}
		return exec.LookPath(program)
	}
	for name, value := range env {
		isPath := name == "PATH" || runtime.GOOS == "windows" && strings.EqualFold(name, "PATH")
		if !isPath {
			continue
		}
		for _, folder := range filepath.SplitList(value) {
			if path, err := exec.LookPath(filepath.Join(folder, program)); err == nil && filepath.IsAbs(folder) {
				return path, nil
			}
		}
	}
	return exec.LookPath(program)
}

// batchLine returns the command line with which cmd.exe runs a script such as npx.cmd and hands it
// each argument intact. Windows would run it through cmd.exe anyway, but with the wrong quoting.
func batchLine(script string, args []string) (string, error) {
	words := make([]string, 0, 1+len(args))
	for _, arg := range append([]string{script}, args...) {
		if strings.ContainsAny(arg, "\r\n\x00") {
			return "", errors.New("a .cmd or .bat script cannot be given an argument with a line break")
		}
		words = append(words, batchWord(arg))
	}
	return `cmd.exe /d /e:on /v:off /s /c "` + strings.Join(words, " ") + `"`, nil
}

// batchWord quotes one argument. It keeps cmd.exe inside quotes all the way, where & | < > and ^
// have no special meaning.
func batchWord(arg string) string {
	if arg != "" && strings.Trim(arg, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_./:@") == "" {
		return arg
	}
	var out strings.Builder
	slashes := 0
	for _, r := range arg {
		switch r {
		case '"':
			out.WriteString(strings.Repeat(`\`, slashes) + `""`)
		case '%':
			out.WriteString("%%cd:~,%") // an empty expansion follows it, so it starts no variable
		default:
			out.WriteRune(r)
		}
		if r == '\\' {
			slashes++
		} else {
			slashes = 0
		}
	}
	return `"` + out.String() + strings.Repeat(`\`, slashes) + `"`
}
