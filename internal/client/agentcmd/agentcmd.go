// Package agentcmd has the commands with which a person or a script acts as an agent.
//
// [Printer] serves list and call, [Watch] serves watch, [Patterns] serves pattern, and [Listing] completes names in a shell.
package agentcmd

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"

	"github.com/mcpbridge/mcpbridge/internal/base/textfile"
	"github.com/mcpbridge/mcpbridge/internal/cli"
	"github.com/mcpbridge/mcpbridge/internal/protocol/catalog"
	"github.com/mcpbridge/mcpbridge/internal/protocol/rpc"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// Printer shows what the bridge answers.
type Printer struct {
	Out, Err io.Writer
	JSON     bool
	// Terminal escapes control characters in a result. A pipe gets the text as it is.
	Terminal bool
	// Costs adds to a list of the shared endpoint what each host's tools cost the model.
	Costs bool
}

// session runs work in a session of its own, and closes socket.
func (p Printer) session(ctx context.Context, socket wire.Socket, limit int, work func(*rpc.Link) error) error {
	l, done := rpc.New(socket, "the bridge", limit), make(chan struct{})
	go func() {
		defer close(done)
		_ = l.Run(&progressPrinter{w: p.Err}) // the calls on it report the cause
	}()
	defer func() { <-done }()
	defer l.Close(wire.CloseNormal, io.EOF)
	_, err := l.Call(ctx, wire.New(wire.MethodInitialize, rpc.Hello(wire.Stateful, nil)))
	if err != nil {
		return err
	}
	l.Send(wire.New(wire.MethodInitialized, nil))
	return work(l)
}

// progressPrinter prints the progress and log messages that arrive during a call.
type progressPrinter struct {
	w    io.Writer
	last string
}

func (*progressPrinter) BadFrame(*wire.BadFrame) {}

func (a *progressPrinter) Message(m *wire.Message) {
	var line string
	switch m.Method {
	case wire.MethodProgress:
		message, total := m.Body.Get("message").Text(), m.Body.Get("total")
		switch {
		case total != nil || message == "":
			line = strings.TrimSuffix("progress "+string(m.Body.Get("progress"))+"/"+string(total), "/") + " " + message
		case message == a.last:
			return // the host only shows that it is alive
		default:
			line = message
		}
		a.last = line
	case wire.MethodLog:
		line = m.Body.Get("level").Text() + ": " + string(m.Body.Get("data"))
	default:
		return
	}
	_, _ = fmt.Fprintln(a.w, cli.Printable(strings.TrimSpace(line))) // there is nowhere left to report it
}

// List prints the tools.
func (p Printer) List(ctx context.Context, socket wire.Socket, limit int) error {
	var tools []wire.Raw
	err := p.session(ctx, socket, limit, func(l *rpc.Link) error {
		var params wire.Object
		for range catalog.MaxPages {
			page, err := l.Call(ctx, wire.New(wire.MethodListTools, params))
			if err != nil {
				return err
			}
			tools = append(tools, page.Body.Get("tools").Items()...)
			params = params.WithText("cursor", page.Body.Get("nextCursor").Text())
			if len(params) == 0 {
				return nil
			}
		}
		return fmt.Errorf("the list has more pages than the limit of %d", catalog.MaxPages)
	})
	if err != nil {
		return err
	}
	if p.JSON {
		result := wire.Object{{Key: "tools", Value: wire.Array(tools)}}
		if p.Costs {
			result = result.With("costs", wire.Marshal(costsByHost(tools)))
		}
		return p.printJSON(result.Raw())
	}
	table := tabwriter.NewWriter(p.Out, 0, 0, 2, ' ', 0)
	for _, tool := range tools {
		name, description := summary(tool.Get("name").Text(), 128), summary(tool.Get("description").Text(), 80)
		_, _ = fmt.Fprintf(table, "%s\t%s\n", name, description) // Flush reports it
	}
	if err := table.Flush(); err != nil || !p.Costs {
		return err
	}
	return p.printCosts(tools)
}

// summary is the start of a text, on one line.
func summary(text string, most int) string {
	runes := []rune(cli.Printable(strings.Join(strings.Fields(text), " ")))
	if len(runes) > most {
		return string(runes[:most-1]) + "…"
	}
	return string(runes)
}

// Call calls a tool and prints its result. A tool that reports an error is an error.
func (p Printer) Call(ctx context.Context, socket wire.Socket, limit int, tool string, arguments wire.Raw) error {
	var result *wire.Message
	err := p.session(ctx, socket, limit, func(l *rpc.Link) (err error) {
		m := wire.New(wire.MethodCallTool, wire.Object{}.WithText("name", tool).With("arguments", arguments))
		m.Meta = m.Meta.With(wire.MetaProgressToken, wire.Int(1))
		result, err = l.Call(ctx, m)
		return err
	})
	if err == nil {
		err = p.printResult(result)
	}
	if err == nil && result.Body.Get("isError").IsTrue() {
		err = errors.New("the tool reported an error")
	}
	return err
}

func (p Printer) printResult(result *wire.Message) error {
	blocks := result.Body.Get("content").Items()
	if p.JSON {
		return p.printJSON(result.Payload())
	}
	if structured := result.Body.Get("structuredContent"); len(blocks) == 0 && structured != nil {
		return p.printJSON(structured)
	}
	var out strings.Builder
	for _, block := range blocks {
		text := block.Get("text").Text()
		if kind := block.Get("type").Text(); kind != "text" {
			about := block.Get("uri").Text() + block.Get("resource", "uri").Text()
			text = fmt.Sprintf("[%s %s; --json shows it]", kind, cmp.Or(about, block.Get("mimeType").Text()))
		}
		out.WriteString(strings.TrimSuffix(text, "\n") + "\n")
	}
	return p.print(out.String())
}

func (p Printer) printJSON(value wire.Raw) error {
	var out bytes.Buffer
	if err := json.Indent(&out, value, "", "  "); err != nil {
		return err
	}
	return p.print(out.String() + "\n")
}

func (p Printer) print(text string) error {
	if p.Terminal {
		text = cli.Printable(text)
	}
	_, err := io.WriteString(p.Out, text)
	return err
}

// readText reads up to limit bytes, in any encoding that a shell or an editor writes.
func readText(r io.Reader, limit int) ([]byte, error) {
	content, err := wire.ReadFrame(r, limit)
	if err != nil {
		return nil, err
	}
	return textfile.Decode(content)
}

// Arguments reads a tool's arguments: the text itself, or for "-" the input.
func Arguments(text string, input io.Reader, limit int) (wire.Raw, error) {
	content := []byte(text)
	if text == "-" {
		var err error
		content, err = readText(input, limit)
		if err != nil {
			return nil, fmt.Errorf("the arguments cannot be read: %w", err)
		}
	}
	var raw json.RawMessage
	if err := json.Unmarshal(content, &raw); err != nil {
		return nil, fmt.Errorf("the arguments are not valid JSON: %w", err)
	}
	if !wire.Raw(raw).IsObject() {
		return nil, errors.New(`the arguments must be a JSON object, such as {"path": "README.md"}`)
	}
	_, err := wire.Parse(wire.New(wire.MethodCallTool, wire.Object{{Key: "arguments", Value: wire.Raw(raw)}}).Encode())
	return wire.Raw(raw), err
}
