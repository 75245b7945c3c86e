package cli

import "os"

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
