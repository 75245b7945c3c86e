// Package doctor checks a user's set-up, from the bridge to each agent, and says how to cure what fails.
//
// Begin with [Run]. bridge.go has the checks of the bridge and its hosts, and agents.go those of the agents' entries.
package doctor

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/cli"
	"github.com/mcpbridge/mcpbridge/internal/protocol/rpc"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// checkTimeout is how long one request or program may take.
const checkTimeout = 20 * time.Second

// testTool is the tool that is called. Every bridge has it, and it changes nothing.
const testTool = "bridge_list_hosts"

// Options say which bridge to check.
type Options struct {
	Bridge *url.URL
	// Data is the data directory, or empty for the default.
	Data      string
	Transport *http.Transport
	// Limit is the size of the largest message.
	Limit int
	// Out gets a line for each finding, as it is made.
	Out io.Writer
}

type doctor struct {
	Options
	failures int
}

// Run makes each check that the earlier ones allow. It returns an error if any failed.
func Run(ctx context.Context, options Options) error {
	d := &doctor{Options: options}
	entries := d.readEntries()
	usable := d.checkBridge(ctx, d.wouldStart(entries)) && d.checkToken(ctx)
	var running string
	if usable {
		running = d.checkCall(ctx)
	}
	d.checkVersions(ctx, running)
	d.checkAgents(ctx, entries, running != "")
	d.checkPublished(ctx)
	if usable {
		d.checkHosts(ctx)
	}
	if d.failures > 0 {
		return fmt.Errorf("%d of the checks failed", d.failures)
	}
	return nil
}

func (d *doctor) pass(subject, finding string) { d.print("ok", subject, finding, "") }

// warn reports something that may be as the user wants it.
func (d *doctor) warn(subject, finding, cure string) { d.print("warn", subject, finding, cure) }

func (d *doctor) fail(subject, finding, cure string) {
	d.failures++
	d.print("FAIL", subject, finding, cure)
}

func (d *doctor) print(verdict, subject, finding, cure string) {
	oneLine := func(text string) string { return cli.Printable(strings.Join(strings.Fields(text), " ")) }
	fmt.Fprintf(d.Out, "%-4s  %-14s  %.600s\n", verdict, oneLine(subject), oneLine(finding))
	if cure != "" {
		fmt.Fprintf(d.Out, "%-20s  Cure: %s\n", "", oneLine(cure))
	}
}

// callTestTool acts as an agent on a socket, which it closes. It returns the version that the server gave.
func (d *doctor) callTestTool(ctx context.Context, socket wire.Socket) (version string, err error) {
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	link, done := rpc.New(socket, "the bridge", d.Limit), make(chan struct{})
	go func() {
		defer close(done)
		_ = link.Run(ignore{}) // The calls get the cause.
	}()
	defer func() { <-done }()
	defer link.Close(wire.CloseNormal, io.EOF)

	hello, err := link.Call(ctx, wire.New(wire.MethodInitialize, rpc.Hello(wire.Stateful, nil)))
	if err != nil {
		return "", err
	}
	link.Send(wire.New(wire.MethodInitialized, nil))
	result, err := link.Call(ctx, wire.New(wire.MethodCallTool, wire.Object{}.WithText("name", testTool)))
	if err == nil && result.Body.Get("isError").IsTrue() {
		err = fmt.Errorf("%s answered %s", testTool, result.Body.Get("content"))
	}
	return hello.Body.Get("serverInfo", "version").Text(), err
}

// ignore drops what a server sends unasked.
type ignore struct{}

func (ignore) Message(*wire.Message)   {}
func (ignore) BadFrame(*wire.BadFrame) {}
