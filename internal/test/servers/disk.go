package servers

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
	"testing"
)

// Disk is a small file system that can really fill up: a tmpfs in a namespace of its own, which needs Linux but no root.
type Disk struct {
	// Dir is where a command that was started with Enter finds the disk.
	Dir string
	// Enter goes before a command to run it in the namespace.
	Enter []string
	// Outside is where the test itself finds the disk. SQLite cannot use this path, since it resolves links.
	Outside string
}

// MountDisk returns an empty disk that lasts as long as the test. Where the system allows no such namespace it skips
// the test, except in CI.
func MountDisk(t testing.TB, mebibytes int) *Disk {
	t.Helper()
	dir := t.TempDir()
	script := fmt.Sprintf(`mount -t tmpfs -o size=%dm none "$0" && echo mounted && exec cat`, mebibytes)
	holder := exec.CommandContext(context.Background(), "unshare", "--map-root-user", "--mount", "sh", "-c", script, dir)
	input, err := holder.StdinPipe() // it ends with its input, even if the test is killed
	check(t, err)
	output, err := holder.StdoutPipe()
	check(t, err)
	holder.Stderr = holder.Stdout
	var said string
	err = holder.Start()
	if err == nil {
		t.Cleanup(func() {
			_ = input.Close()
			_, _ = io.Copy(io.Discard, output)
			_ = holder.Wait()
		})
		said, err = bufio.NewReader(output).ReadString('\n')
	}
	if said != "mounted\n" {
		giveUp := t.Skipf
		if os.Getenv("CI") != "" {
			giveUp = t.Fatalf
		}
		giveUp("this test needs unshare and user namespaces: %s %v", said, err)
	}
	pid := strconv.Itoa(holder.Process.Pid)
	return &Disk{
		Dir: dir, Outside: "/proc/" + pid + "/root" + dir,
		Enter: []string{"nsenter", "--target", pid, "--user", "--mount", "--preserve-credentials"},
	}
}
