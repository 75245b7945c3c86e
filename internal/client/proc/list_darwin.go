package proc

import "golang.org/x/sys/unix"

// processes returns the ID of every process, or nil if they cannot be listed.
func processes() (pids []int) {
	all, _ := unix.SysctlKinfoProcSlice("kern.proc.all")
	for i := range all {
		if pid := int(all[i].Proc.P_pid); pid > 0 {
			pids = append(pids, pid)
		}
	}
	return pids
}

// environment returns a process's arguments and variables. It is empty for another user's process.
func environment(pid int) []byte {
	content, _ := unix.SysctlRaw("kern.procargs2", pid)
	return content
}
