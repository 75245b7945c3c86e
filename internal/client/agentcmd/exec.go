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

// stopWait is how long an interrupted command has to end by itself.
const stopWait = 2 * time.Second

// Exec returns a handler that runs a shell command with the line on its standard input. Nothing of
// an event is ever part of the command.
func Exec(command string) func(context.Context, []byte) error {
	return func(ctx context.Context, line []byte) error {
		if err := runShell(ctx, command, line); err != nil {
			return fmt.Errorf("the command has failed, so the watch stops before this event: %w", err)
		}
		return nil
	}
}

// runShell runs a command to its end. If ctx ends first, it ends the command and all that the command has started.
// What a finished command has left in the background goes on.
func runShell(ctx context.Context, command string, input []byte) error {
	cmd, err := proc.Shell(command, nil, "")
	if err != nil {
		return err
	}
	cmd.Stdin, cmd.Stdout, cmd.Stderr = bytes.NewReader(input), os.Stdout, os.Stderr
	cmd.WaitDelay = time.Second // a background job may hold the input open
	family, err := proc.Start(cmd, cmd.Start)
	if err != nil {
		return err
	}
	ended := make(chan error, 1)
	go func() { ended <- cmd.Wait() }()
	select {
	case err = <-ended:
	case <-ctx.Done():
		family.Terminate()
		force := time.AfterFunc(stopWait, func() { _ = cmd.Process.Kill() })
		<-ended
		force.Stop()
		err = context.Cause(ctx) // however it has exited, the event is not handled
	}
	if ctx.Err() != nil {
		family.Kill()
	} else {
		family.Release()
	}
	if errors.Is(err, exec.ErrWaitDelay) {
		return nil
	}
	return err
}
