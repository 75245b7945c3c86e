//go:build unix && (!linux || race)

package nowait

import "syscall"

// Linux uses these only under the race detector, which learns from them that a write comes before its read.

func systemRead(fd uintptr, p []byte) (int, error)  { return syscall.Read(int(fd), p) }
func systemWrite(fd uintptr, p []byte) (int, error) { return syscall.Write(int(fd), p) }
