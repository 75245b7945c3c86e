package cli

import (
	"context"
	"os"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

const (
	// ReturnEvery is how often [ReturnGarbage] looks for memory to give back.
	ReturnEvery = 30 * time.Second
	// worthReturning is how many bytes must have been allocated since it last did.
	worthReturning = 2 << 20
)

// heapFloor is ballast. It is never touched, so it takes no memory, but the collector counts it as
// live and so lets that much more garbage gather between two collections.
var heapFloor []byte

// RaiseHeapFloor makes this process collect its garbage less often. A relay has so little on its heap
// that it would do so every few hundred calls. It does nothing if the user has set GOGC or GOMEMLIMIT.
func RaiseHeapFloor() {
	if heapFloor == nil && !userSetsCollector() {
		heapFloor = make([]byte, 16<<20)
	}
}

func userSetsCollector() bool { return os.Getenv("GOGC")+os.Getenv("GOMEMLIMIT") != "" }

// ReturnGarbage gives the memory of garbage back to the system from time to time, until ctx ends. Go would keep it for
// the next burst of work, which on a laptop may be hours away. It does nothing if the user has set GOGC or GOMEMLIMIT.
func ReturnGarbage(ctx context.Context) {
	if userSetsCollector() {
		return
	}
	allocated := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}
	var atLastReturn uint64
	for ticks := time.Tick(ReturnEvery); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		}
		metrics.Read(allocated)
		if total := allocated[0].Value.Uint64(); total-atLastReturn > worthReturning {
			debug.FreeOSMemory()
			atLastReturn = total
		}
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
