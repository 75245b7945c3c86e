//go:build unix && !darwin

package proc

import (
	"os"
	"strconv"
)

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
	content, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/environ")
	return content
}
