package terminal

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpbridge/mcpbridge/internal/base/syncx"
	"github.com/mcpbridge/mcpbridge/internal/client/approve"
	"github.com/mcpbridge/mcpbridge/internal/client/proc"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
	"github.com/mcpbridge/mcpbridge/socketclient"
)

// Limits of the tools' arguments.
const (
	MaxCols     = 240
	MaxRows     = 100
	MaxPattern  = 1024
	DefaultWait = 30 * time.Second
	MaxWait     = 10 * time.Minute
)

type openInput struct {
	Command string `json:"command,omitempty" jsonschema:"a shell command line; leave it out for the user's interactive shell"`
	Dir     string `json:"cwd,omitempty" jsonschema:"the directory to run in; by default the host's own"`
	Cols    int    `json:"cols,omitempty" jsonschema:"the width, 20 to 240; by default 80"`
	Rows    int    `json:"rows,omitempty" jsonschema:"the height, 2 to 100; by default 24"`
}

type reference struct {
	ID string `json:"id" jsonschema:"the terminal, as open_terminal named it"`
}

type sendInput struct {
	reference
	Text string `json:"text" jsonschema:"exactly what to type. End a line with \\r, the Enter key; a shell also takes \\n. \\u0003 is Ctrl-C."`
}

type readInput struct {
	reference
	Scrollback  int     `json:"scrollback,omitempty" jsonschema:"how many lines from above the screen to include; 2000 are kept"`
	WaitFor     string  `json:"wait_for,omitempty" jsonschema:"first wait until this RE2 pattern is on the screen, or in what has scrolled off since the last input. ^ and $ match at each line. The echo of your own input counts."`
	WaitForExit bool    `json:"wait_for_exit,omitempty" jsonschema:"first wait until the program has exited"`
	Timeout     float64 `json:"timeout_seconds,omitempty" jsonschema:"how long to wait, up to 600; by default 30"`
}

type summary struct {
	ID       string `json:"id"`
	Command  string `json:"command"`
	Dir      string `json:"cwd"`
	Running  bool   `json:"running"`
	ExitCode *int   `json:"exit_code,omitempty"`
}

type reading struct {
	summary
	Text     string `json:"text"`
	Matched  *bool  `json:"matched,omitempty"`
	TimedOut bool   `json:"timed_out,omitempty"`
}

type listing struct {
	Terminals []summary `json:"terminals"`
}

type exit struct {
	ID       string `json:"id"`
	ExitCode int    `json:"exit_code"`
}

type exitFilter struct {
	ID string `json:"id,omitempty" jsonschema:"only this terminal"`
}

// Asking names the tools that may wait for the user's approval.
var Asking = []string{"open_terminal", "send_input"}

func (s *Set) describe() {
	server := mcp.NewServer(&mcp.Implementation{Name: "terminals", Version: wire.Implementation.Get("version").Text()}, nil)
	readOnly := &mcp.ToolAnnotations{ReadOnlyHint: true}
	mcp.AddTool(server, &mcp.Tool{Name: "open_terminal", Description: "Run a command, or a shell, in a real terminal on the user's machine. " +
		"The user sees it and may have to approve it. It returns at once; use read_terminal for the output."}, s.open)
	mcp.AddTool(server, &mcp.Tool{Name: "send_input", Description: "Type into a terminal. The user may have to approve each input."}, s.send)
	mcp.AddTool(server, &mcp.Tool{Name: "read_terminal", Annotations: readOnly,
		Description: "Read a terminal's screen as text, with scrollback if asked, " +
			"perhaps after waiting for a pattern or for the program to exit."}, s.read)
	mcp.AddTool(server, &mcp.Tool{Name: "list_terminals", Annotations: readOnly, Description: "List this session's terminals."}, s.list)
	mcp.AddTool(server, &mcp.Tool{Name: "close_terminal", Description: "End a terminal's processes and discard its output."}, s.close)
	// The event leaves out the command, which may hold a secret and would be kept in the bridge's log.
	s.server, s.exits = server, socketclient.AddEvent(server, socketclient.EventType[exitFilter, exit]{
		Name: "exited", Description: "The program in one of this session's terminals has exited. Its output is still there to read.",
	})
}

func (s *Set) announceExit(t *Terminal) {
	if err := s.exits.EmitTo(t.Owner.Session, exit{t.ID, t.code}); err != nil {
		s.Log.Warn("a terminal's exit was not announced", "id", t.ID, "cause", err)
	}
}

// Open returns a socket on which the tools and events are served. The terminals outlive it.
func (s *Set) Open() (wire.Socket, error) {
	s.described.Do(s.describe)
	ours, theirs := wire.Pipe()
	socket := served{ours, make(chan struct{})}
	go func() {
		defer close(socket.done)
		_ = socketclient.Serve(context.Background(), s.server, theirs, nil) // our end has the cause
	}()
	return socket, nil
}

// served is a socket whose Close waits for the server at its other end.
type served struct {
	wire.Socket
	done chan struct{}
}

func (s served) Close(code int, reason string) error {
	defer func() { <-s.done }()
	return s.Socket.Close(code, reason)
}

func callerOf(request *mcp.CallToolRequest) approve.Caller {
	caller := socketclient.CallerOf(request)
	return approve.Caller{Principal: caller.Principal, Session: caller.Session}
}

func (t *Terminal) summary() summary {
	out := summary{ID: t.ID, Command: t.Command, Dir: t.Dir, Running: true}
	if code, exited := t.Exited(); exited {
		out.Running, out.ExitCode = false, &code
	}
	return out
}

func (s *Set) open(ctx context.Context, request *mcp.CallToolRequest, in openInput) (*mcp.CallToolResult, *summary, error) {
	cols, rows := cmp.Or(in.Cols, 80), cmp.Or(in.Rows, 24)
	switch {
	case cols < 20 || cols > MaxCols || rows < 2 || rows > MaxRows:
		return nil, nil, fmt.Errorf("a terminal has 20 to %d columns and 2 to %d rows", MaxCols, MaxRows)
	case len(in.Command) > MaxInput || strings.Contains(in.Command, "\x00"):
		return nil, nil, fmt.Errorf("a command has at most %d bytes, and no NUL", MaxInput)
	}
	dir, err := s.resolve(in.Dir)
	if err := cmp.Or(err, s.checkRoom()); err != nil {
		return nil, nil, err
	}
	t := &Terminal{Command: cmp.Or(in.Command, proc.UserShell()), Dir: dir, Owner: callerOf(request)}
	if len(s.allowing(t)) == 0 {
		err = s.Gate.Ask(ctx, approve.Request{
			Caller: t.Owner, Action: "open a terminal in " + dir + " and run", Text: t.Command,
			Scope: "this command in this directory", Key: fmt.Sprintf("open %q %x", dir, sha256.Sum256([]byte(t.Command))),
		})
	}
	if err == nil {
		err = s.start(t, cols, rows)
	}
	if err != nil {
		s.Log.Info("a terminal was not opened", "session", t.Owner.Session, "cause", err)
		return nil, nil, err
	}
	s.Log.Info("a terminal was opened", "id", t.ID, "session", t.Owner.Session, "cwd", dir)
	return nil, new(t.summary()), nil
}

// resolve returns a directory as rules and people should judge it: absolute, and with no links.
func (s *Set) resolve(given string) (string, error) {
	dir := given
	if home, err := os.UserHomeDir(); err == nil && (dir == "~" || strings.HasPrefix(dir, "~/")) {
		dir = home + dir[1:]
	} else if !filepath.IsAbs(dir) {
		dir = filepath.Join(s.Dir, dir)
	}
	// Windows would log in to another machine just to look.
	if strings.HasPrefix(filepath.VolumeName(filepath.Clean(dir)), `\\`) && filepath.VolumeName(dir) != filepath.VolumeName(s.Dir) {
		return "", errors.New("cwd must not be on a network share")
	}
	dir, err := filepath.EvalSymlinks(dir)
	if info, missing := os.Stat(dir); err != nil || missing != nil || !info.IsDir() {
		return "", fmt.Errorf("there is no directory %s", wire.Quote(given))
	}
	return dir, nil
}

func (s *Set) send(ctx context.Context, request *mcp.CallToolRequest, in sendInput) (*mcp.CallToolResult, *summary, error) {
	t, err := s.find(callerOf(request), in.ID)
	if err != nil {
		return nil, nil, err
	}
	if in.Text == "" || len(in.Text) > MaxInput {
		return nil, nil, fmt.Errorf("an input has 1 to %d bytes", MaxInput)
	}
	allowed := slices.ContainsFunc(s.allowing(t), func(r approve.Rule) bool { return r.Types(in.Text) })
	if _, exited := t.Exited(); !exited && !allowed {
		err = s.Gate.Ask(ctx, approve.Request{
			Caller: t.Owner, Action: fmt.Sprintf("type into %s (%.60s)", t.ID, t.Command), Text: in.Text, About: t.ID,
			Scope: "all input to " + t.ID, Key: "input " + t.ID,
		})
	}
	if err == nil {
		err = t.send(in.Text)
	}
	if err != nil {
		return nil, nil, err
	}
	return nil, new(t.summary()), nil
}

// check returns the pattern to wait for, or nil if there is none.
func (in readInput) check() (*regexp.Regexp, error) {
	switch {
	case in.Timeout < 0 || in.Timeout > MaxWait.Seconds():
		return nil, fmt.Errorf("timeout_seconds must be from 0 to %g", MaxWait.Seconds())
	case in.Scrollback < 0:
		return nil, errors.New("scrollback must not be negative")
	case len(in.WaitFor) > MaxPattern:
		return nil, fmt.Errorf("wait_for is longer than the limit of %d bytes", MaxPattern)
	case in.WaitFor == "":
		return nil, nil
	}
	pattern, err := regexp.Compile("(?m)" + in.WaitFor)
	if err != nil {
		return nil, fmt.Errorf("wait_for: %w", err)
	}
	return pattern, nil
}

func (s *Set) read(ctx context.Context, request *mcp.CallToolRequest, in readInput) (*mcp.CallToolResult, *reading, error) {
	t, err := s.find(callerOf(request), in.ID)
	if err != nil {
		return nil, nil, err
	}
	pattern, err := in.check()
	if err != nil {
		return nil, nil, err
	}
	matched, waits := false, pattern != nil || in.WaitForExit
	if waits {
		ctx, cancel := context.WithTimeout(ctx, cmp.Or(time.Duration(in.Timeout*float64(time.Second)), DefaultWait))
		defer cancel()
		var reporting sync.WaitGroup
		reporting.Go(func() { reportWait(ctx, request) })
		matched = t.await(ctx, pattern)
		cancel()
		reporting.Wait()
	}
	out := &reading{summary: t.summary(), Text: t.screen.text(in.Scrollback)}
	state := "running"
	out.TimedOut = waits && !matched && out.Running
	if out.TimedOut {
		state = "running; the wait timed out"
	} else if !out.Running {
		state = fmt.Sprint("exited with code ", *out.ExitCode)
	}
	if pattern != nil {
		out.Matched = &matched
		if !matched {
			state += "; the pattern was not found"
		}
	}
	text := strings.TrimLeft(fmt.Sprintf("%s\n[%s: %s]", out.Text, t.ID, state), "\n")
	return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: text}}}, out, nil
}

// reportWait sends progress each second until ctx ends, so that the call does not time out.
func reportWait(ctx context.Context, request *mcp.CallToolRequest) {
	for seconds := 1.0; syncx.Sleep(ctx, time.Second); seconds++ {
		progress := &mcp.ProgressNotificationParams{
			ProgressToken: request.Params.GetProgressToken(), Progress: seconds, Message: "Waiting for the terminal",
		}
		_ = request.Session.NotifyProgress(ctx, progress) // if it fails, the call is over
	}
}

func (s *Set) list(_ context.Context, request *mcp.CallToolRequest, _ struct{}) (*mcp.CallToolResult, listing, error) {
	out := listing{[]summary{}}
	for _, t := range s.All() {
		if t.Owner == callerOf(request) {
			out.Terminals = append(out.Terminals, t.summary())
		}
	}
	return nil, out, nil
}

func (s *Set) close(_ context.Context, request *mcp.CallToolRequest, in reference) (*mcp.CallToolResult, *summary, error) {
	t, err := s.find(callerOf(request), in.ID)
	if err != nil {
		return nil, nil, err
	}
	s.Remove(t)
	return nil, new(t.summary()), nil
}
