package cli

import (
	"os"
	"runtime/debug"
)

// heapFloor is ballast. It is never touched, so it takes no memory, but the collector counts it as
// live and so lets that much more garbage gather between two collections.
var heapFloor []byte

// RaiseHeapFloor makes this process collect its garbage less often. A relay has so little on its heap
// that it would do so every few hundred calls. It does nothing if the user has set GOGC or GOMEMLIMIT.
func RaiseHeapFloor() {
	if heapFloor == nil && os.Getenv("GOGC")+os.Getenv("GOMEMLIMIT") == "" {
		heapFloor = make([]byte, 16<<20)
	}
}

// LimitHeap makes the garbage collector keep the process within so many bytes, unless GOMEMLIMIT is set.
// It leaves an eighth for what Go does not count, such as the program's code. Below 64 MiB the
// collector would never rest, so it does not aim lower.
func LimitHeap(bytes int64) {
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(max(bytes/8*7, 64<<20))
	}
}
