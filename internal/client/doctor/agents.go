package doctor

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/mcpbridge/mcpbridge/internal/base/tokenfile"
	"github.com/mcpbridge/mcpbridge/internal/client/agentconfig"
	"github.com/mcpbridge/mcpbridge/internal/client/stdio"
	"github.com/mcpbridge/mcpbridge/internal/hosting/dial"
)

// entry is what an installed agent's config says of the bridge.
type entry struct {
	agent *agentconfig.Agent
	file  *agentconfig.File
	err   error // If the file cannot be read, this says why.

	// These are the flags of an entry that runs bridge-client.
	bridge, host    string
	start, dispatch bool
}

func (d *doctor) readEntries() (entries []entry) {
	for _, a := range agentconfig.Agents {
		if !a.Installed() {
			continue
		}
		e := entry{agent: a}
		e.file, e.err = a.Open()
		if e.err == nil && e.file.Entry.RunsClient() {
			e.readFlags()
		}
		entries = append(entries, e)
	}
	return entries
}

func (e *entry) readFlags() {
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	flags.ParseErrorsAllowlist.UnknownFlags = true
	flags.StringVar(&e.bridge, "bridge", cmp.Or(e.file.Entry.Variables()["MCPBRIDGE_BRIDGE"], dial.DefaultBridge), "")
	flags.StringVar(&e.host, "host", "", "")
	flags.BoolVar(&e.start, "start", false, "")
	flags.BoolVar(&e.dispatch, "dispatch", false, "")
	_ = flags.Parse(e.file.Entry.Command()[1:]) // A mistake shows when the entry is run.
	if base, err := dial.ParseBridge(e.bridge); err == nil {
		e.bridge = base.String()
	} else {
		e.bridge = "an address that is not valid"
	}
}

// wouldStart reports whether an agent would start the bridge that is being checked.
func (d *doctor) wouldStart(entries []entry) bool {
	return slices.ContainsFunc(entries, func(e entry) bool { return e.start && e.bridge == d.Bridge.String() && !e.file.Entry.Disabled() })
}

// checkAgents checks each entry. If the bridge works, it also runs them.
func (d *doctor) checkAgents(ctx context.Context, entries []entry, bridgeWorks bool) {
	if len(entries) == 0 {
		d.warn("agents", "none was found on this machine", "install one, and run bridge-client connect")
	}
	for _, e := range entries {
		name, connect := e.agent.Title, "run bridge-client connect "+e.agent.Name
		switch {
		case e.err != nil:
			d.fail(name, e.err.Error(), "correct the file, and "+connect)
		case e.file.Entry == nil:
			d.warn(name, "it is installed, but not connected in "+e.file.Path, connect)
		case !e.file.Entry.Reaches(d.Bridge):
			d.warn(name, fmt.Sprintf("its server %q in %s is not this bridge", agentconfig.EntryName, e.file.Path),
				"rename that, and "+connect)
		case e.file.Entry.Disabled():
			d.warn(name, "its entry is switched off in "+e.file.Path, "switch it on there")
		case !e.file.Entry.RunsClient():
			d.warn(name, "it uses HTTP, so it does not start the bridge, and its conversations may share a session", connect)
		case e.bridge != d.Bridge.String():
			d.warn(name, "it is connected to "+e.bridge, "check that one with --bridge, or "+connect)
		default:
			d.checkProgram(ctx, e, bridgeWorks)
		}
	}
}

// checkProgram checks an entry that runs bridge-client on this bridge.
func (d *doctor) checkProgram(ctx context.Context, e entry, bridgeWorks bool) {
	name, connect := e.agent.Title, "run bridge-client connect "+e.agent.Name
	program := e.file.Entry.Command()[0]
	version, err := versionOf(ctx, program)
	if err != nil {
		d.fail(name, fmt.Sprintf("the program of its entry in %s does not run: %v", e.file.Path, err), connect)
		return
	}
	finding := "it is connected in " + e.file.Path
	if bridgeWorks && e.host == "" { // With --host there are only that host's tools, none of which is safe to try.
		if err := d.runEntry(ctx, e); err != nil {
			d.fail(name, fmt.Sprintf("a call through its entry in %s fails: %v", e.file.Path, err), connect)
			return
		}
		finding = "a call through its entry in " + e.file.Path + " was answered"
	}
	switch {
	case version != ownVersion():
		d.warn(name, fmt.Sprintf("it runs %s, which is %s and not %s", program, version, ownVersion()), connect)
	case e.agent.NeedsDispatch && !e.dispatch && e.host == "":
		d.warn(name, "without --dispatch it cannot call a host that attaches after it has started", connect)
	default:
		d.pass(name, finding)
	}
}

// runEntry starts an entry's command as its agent would, and calls a tool through it.
func (d *doctor) runEntry(ctx context.Context, e entry) error {
	ctx, cancel := context.WithTimeout(ctx, 2*checkTimeout)
	defer cancel()
	command := e.file.Entry.Command()
	cmd := exec.CommandContext(ctx, command[0], command[1:]...) //nolint:gosec // It is the user's own entry.
	var stderr bytes.Buffer
	cmd.Env, cmd.Stderr, cmd.WaitDelay = e.environment(), &stderr, time.Second
	input, errIn := cmd.StdinPipe()
	output, errOut := cmd.StdoutPipe()
	if err := cmp.Or(errIn, errOut); err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	_, err := d.callTestTool(ctx, stdio.New(output, input, d.Limit))
	if cmd.Wait() != nil && err != nil && stderr.Len() > 0 {
		return fmt.Errorf("%w: %s", err, &stderr)
	}
	return err
}

// environment leaves out the variables of ours that this shell has and that an agent may not pass on.
func (e *entry) environment() []string {
	env := slices.DeleteFunc(os.Environ(), func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		if name == tokenfile.Variable {
			return !e.agent.PassesToken(e.file.Entry)
		}
		return strings.HasPrefix(name, "MCPBRIDGE_")
	})
	for name, value := range e.file.Entry.Variables() {
		env = append(env, name+"="+value)
	}
	return env
}
