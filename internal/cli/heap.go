package cli

import "os"

// heapFloor is never touched, so it takes no memory itself. It lets as much garbage gather.
var heapFloor []byte

// RaiseHeapFloor has a process that relays collect its garbage less often: with little on its heap,
// it would do so every few hundred calls. GOGC or GOMEMLIMIT leave that to the user.
func RaiseHeapFloor() {
	if heapFloor == nil && os.Getenv("GOGC")+os.Getenv("GOMEMLIMIT") == "" {
		heapFloor = make([]byte, 16<<20)
	}
}
