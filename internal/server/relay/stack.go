package relay

// growStack gives a new goroutine the stack that a call needs, while there is nothing on it to move. Left to
// itself, the stack would be moved twice on the way to the host, at a twentieth of the whole call's cost.
//
//go:noinline
func growStack() {
	var room [6 << 10]byte
	keep(room[:])
}

// keep stops the compiler from leaving out what it is given.
//
//go:noinline
func keep([]byte) {}
