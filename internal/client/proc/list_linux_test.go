package proc

import (
	"bytes"
	"os/exec"
	"strings"
	"testing"

	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

func TestAProcessIsKnownByItsMarkAlsoDuringAnExec(t *testing.T) {
	const again = `exec /bin/sh -c "$0" "$0"`
	cmd := exec.CommandContext(t.Context(), "/bin/sh", "-c", again, again)
	cmd.Env = []string{"BEFORE=" + strings.Repeat("x", 4000), "MARK=1", "AFTER=" + strings.Repeat("x", 4000)}
	testkit.Check(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() }) // The end of the test's context has killed it.
	for try := range 200 {
		if found := environment(cmd.Process.Pid); !bytes.Contains(found, []byte("MARK=1")) {
			t.Fatalf("try %d found %d bytes of variables, without the mark", try, len(found))
		}
	}
}
