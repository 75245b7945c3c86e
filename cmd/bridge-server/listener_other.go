//go:build !linux

package main

import (
	"errors"
	"syscall"
)

// dropSYNs needs Linux's socket filters.
func dropSYNs(syscall.RawConn) error { return errors.ErrUnsupported }
