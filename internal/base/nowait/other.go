//go:build !unix

package nowait

import "syscall"

// No descriptor counts as non-blocking on these systems, so the other two functions are never called.

func isNonBlocking(syscall.RawConn) bool        { return false }
func tryWrite(syscall.RawConn, []byte) int      { return 0 }
func read(syscall.RawConn, []byte) (int, error) { return 0, nil }
