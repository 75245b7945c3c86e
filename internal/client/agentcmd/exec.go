package agentcmd

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/client/proc"
)

// Exec returns a handler that runs a shell command with the line on its standard input. Nothing of
// an event is ever part of the command.
func Exec(command string) func(context.Context, []byte) error {
	return func(ctx context.Context, line []byte) error {
		cmd, err := proc.Shell(command, nil, "")
		if err != nil {
			return err
		}
		cmd.Stdin, cmd.Stdout, cmd.Stderr, cmd.WaitDelay = bytes.NewReader(line), os.Stdout, os.Stderr, time.Second
		if err = cmd.Start(); err == nil {
			defer context.AfterFunc(ctx, func() { _ = cmd.Process.Kill() })()
			err = cmd.Wait()
		}
		if err != nil && !errors.Is(err, exec.ErrWaitDelay) {
			return fmt.Errorf("the command has failed, so the watch stops before this event: %w", err)
		}
		return nil
	}
}
