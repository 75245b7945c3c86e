package wire

import "time"

// CancelGrace is how long a cancelled or timed-out call still counts as in flight, unless the host
// answers it sooner. The host may be at work on it, and what it sends is for nobody else.
const CancelGrace = 30 * time.Second
