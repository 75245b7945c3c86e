//go:build !windows

package datadir

import "os"

// restrict has nothing to do here: the mode with which a file was made is what guards it.
func restrict(string) error { return nil }

func replace(written, path string) error { return os.Rename(written, path) }
