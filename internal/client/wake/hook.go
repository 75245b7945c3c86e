package wake

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// The events of Claude Code that need the hook. The plugin for opencode sends the last two in the same form.
const (
	HookBeforeTool = "PreToolUse"
	HookIdle       = "Stop"
	HookEnd        = "SessionEnd"
)

// maxHookInput is the size of the largest event. That of the end of a turn holds the model's last message.
const maxHookInput = 16 << 20

// Hook handles the event that an agent has written to input. At the end of a turn it waits for a wake, writes
// that to wake, and returns true. It returns at once if the conversation has no request to be woken.
func Hook(ctx context.Context, dir string, input io.Reader, output, wake io.Writer) (woken bool, err error) {
	content, err := io.ReadAll(io.LimitReader(input, maxHookInput))
	if err != nil {
		return false, err
	}
	event := wire.Raw(strings.TrimSpace(string(content)))
	if !wire.Valid(event) || event.Get("session_id").Text() == "" {
		return false, fmt.Errorf("the input must be an agent's event: a JSON object of at most %d MiB, with a session_id", maxHookInput>>20)
	}
	conversation, name := event.Get("session_id").Text(), event.Get("hook_event_name").Text()
	switch name {
	case HookBeforeTool:
		// It decides nothing, so the user's permissions hold as for any tool.
		arguments := event.Get("tool_input").Object().WithText(conversationArgument, conversation)
		specific := wire.Object{}.WithText("hookEventName", name).With("updatedInput", arguments.Raw())
		_, err := output.Write(wire.Object{}.With("hookSpecificOutput", specific.Raw()).Raw())
		return false, err
	case HookIdle:
		return visitMailbox(ctx, dir, conversation, opListen, wake)
	case HookEnd:
		return visitMailbox(ctx, dir, conversation, opEnd, io.Discard)
	}
	return false, errors.New("hook_event_name must be " + HookBeforeTool + ", " + HookIdle + " or " + HookEnd)
}

// visitMailbox returns when the mailbox has sent a wake or hung up, as it does when the agent's process ends.
func visitMailbox(ctx context.Context, dir, conversation string, op byte, wake io.Writer) (woken bool, err error) {
	conn, err := dialMailbox(ctx, dir, conversation)
	if err != nil {
		return false, nil // There is no mailbox, so nothing has been asked for.
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	_, _ = conn.Write([]byte{op}) // If this fails, so does the read.
	text, err := bufio.NewReader(conn).ReadString(0)
	if err != nil {
		return false, nil // The hook was dismissed.
	}
	if _, err := io.WriteString(wake, strings.TrimSuffix(text, "\x00")); err != nil {
		return false, err
	}
	_, _ = conn.Write([]byte{op}) // If this is lost, the wake comes once more.
	return true, nil
}
