//go:build !linux

package stdio

import "os"

// Poll returns nil. Go's poller cannot wait for an inherited pipe on Windows, and on macOS it misses the end of a named one.
func Poll(*os.File, ...*os.File) (polled *os.File, restore func()) { return nil, nil }
