package wake

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/client/proc"
)

const (
	// codexName is what Codex calls itself in clientInfo.
	codexName = "codex-mcp-client"
	// queueTimeout is how long codex queue may take.
	queueTimeout = time.Minute
)

// codexQueue wakes a thread of Codex with its command "codex queue". Codex keeps the message until the thread is idle.
type codexQueue struct{ program, thread string }

func newCodexQueue(thread string) (courier, error) {
	program, err := proc.Find("codex", nil, "")
	if err != nil {
		return nil, fmt.Errorf("that needs the command codex on the PATH (%w)", err)
	}
	if slices.Contains([]string{".cmd", ".bat"}, strings.ToLower(filepath.Ext(program))) {
		return nil, errors.New("the codex on the PATH is a batch file, which would pass an event's text through a shell; it must be codex.exe")
	}
	return codexQueue{program, thread}, nil
}

func (codexQueue) release() {}

func (q codexQueue) deliver(ctx context.Context, text func() string) error {
	message := text()
	if message == "" {
		return nil
	}
	cmd, err := proc.Command([]string{q.program, "queue", "--thread=" + q.thread, "--message=" + message}, nil, "")
	if err != nil {
		return err
	}
	var output bytes.Buffer
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = &output, &output, time.Second
	family, err := proc.Start(cmd, cmd.Start)
	if err != nil {
		return err
	}
	defer family.Kill()
	ctx, cancel := context.WithTimeout(ctx, queueTimeout)
	defer cancel()
	defer context.AfterFunc(ctx, family.Kill)()
	if err := cmd.Wait(); err != nil && !cmd.ProcessState.Success() {
		return fmt.Errorf("codex queue: %w: %.500q", err, bytes.TrimSpace(output.Bytes()))
	}
	return nil
}
