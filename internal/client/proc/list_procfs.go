//go:build unix && !darwin

package proc

import (
	"bufio"
	"bytes"
	"io"
	"os"
	"strconv"
	"time"
)

// execWait is how long a process that shows no variables is given to finish an exec.
const execWait = 250 * time.Millisecond

// processes returns the ID of every process, or nil if they cannot be listed.
func processes() (pids []int) {
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil {
			pids = append(pids, pid)
		}
	}
	return pids
}

// environment returns a process's variables. It is empty for another user's process.
func environment(pid int) []byte {
	dir := "/proc/" + strconv.Itoa(pid)
	// A process shows none during an exec, so it is read again for as long as it may be in one.
	mayBeInExec := true
	for deadline := time.Now().Add(execWait); ; {
		content, err := readAtOnce(dir + "/environ")
		if err != nil || len(content) > 0 || !mayBeInExec || time.Now().After(deadline) {
			return content
		}
		mayBeInExec = isBusy(dir)
		if mayBeInExec {
			time.Sleep(time.Millisecond)
		}
	}
}

// readAtOnce reads a file of up to 64 KiB in one system call. An exec between two reads would cut it short.
func readAtOnce(path string) ([]byte, error) {
	file, err := os.Open(path) //nolint:gosec // The path is made of a number.
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(bufio.NewReaderSize(file, 64<<10))
}

// isBusy reports whether a process is running or waits for a disk.
func isBusy(dir string) bool {
	status, _ := readAtOnce(dir + "/status")
	return bytes.Contains(status, []byte("\nState:\tR")) || bytes.Contains(status, []byte("\nState:\tD"))
}
