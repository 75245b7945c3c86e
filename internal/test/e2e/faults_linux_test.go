package e2e

import (
	"flag"
	"fmt"
	"os"
	"testing"

	"github.com/mcpbridge/mcpbridge/internal/test/faults"
	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

var (
	faultLength = flag.Duration("faults", 0, "how long the fault run goes on; by default each fault happens once")
	faultSeed   = flag.Uint64("seed", 1, "the seed of the fault run")
)

func init() {
	roles["fault-child"] = func() {
		if err := faults.Child(os.Args[1]); err != nil {
			fmt.Fprintln(os.Stderr, err)
		}
	}
}

// It is not parallel: its floods would starve the other tests.
func TestFaultRun(t *testing.T) {
	memory := 768 << 20
	if testkit.Race() { // its own memory counts, and grows the longer it runs
		memory = 2 << 30
	}
	faults.Run(t, faults.Options{
		Server: built("bridge-server"), Client: built("bridge-client"), Child: []string{"env", "E2E_ROLE=fault-child", os.Args[0]},
		Seed: *faultSeed, Length: *faultLength, MemoryCap: memory,
	})
}

func TestFaultRunOfStorage(t *testing.T) {
	t.Parallel()
	faults.RunStorage(t, faults.Options{Server: built("bridge-server"), Seed: *faultSeed, Length: *faultLength, MemoryCap: 2 << 30})
}
