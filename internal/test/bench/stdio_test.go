package bench

import (
	"bufio"
	"bytes"
	"io"
	"net/url"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/cli/background"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

// stdioAgent is an agent that runs bridge-client stdio, and costs little itself.
type stdioAgent struct {
	caller
	*process
	in        *bufio.Scanner
	out       *bufio.Writer
	handshake time.Duration // from the start of the process to the answer to initialize
	leave     func()
}

// startStdio returns an agent that has done its handshake. Like a user's, its proxy finds the token in the data directory.
func startStdio(t *testing.T, bin commands, bridge, data string, flags ...string) *stdioAgent {
	cmd := command(bin.path("bridge-client"), append([]string{"stdio", "--bridge", bridge, "--data", data}, flags...)...)
	input, err := cmd.StdinPipe()
	testkit.Check(t, err)
	output, err := cmd.StdoutPipe()
	testkit.Check(t, err)
	var logged bytes.Buffer
	cmd.Stderr = &logged
	began := time.Now()
	testkit.Check(t, cmd.Start())

	a := &stdioAgent{process: &process{t: t, pid: cmd.Process.Pid}, in: bufio.NewScanner(output), out: bufio.NewWriter(input)}
	a.in.Buffer(nil, wire.DefaultMaxMessage)
	a.caller = caller{target: target{tool: "app_echo"}, roundTrip: a.exchange}
	a.leave = sync.OnceFunc(func() {
		_ = input.Close()
		if err := cmd.Wait(); err != nil {
			t.Errorf("bridge-client stdio: %v: %s", err, &logged)
		}
	})
	t.Cleanup(a.leave)

	answer, err := a.exchange(initialize(wire.Stateful))
	a.handshake = time.Since(began)
	testkit.Check(t, err)
	testkit.Contains(t, string(answer), `"serverInfo"`)
	testkit.Check(t, a.send([]byte(initialized)))
	return a
}

func (a *stdioAgent) send(parts ...[]byte) error {
	for _, part := range parts {
		_, _ = a.out.Write(part) // Flush returns the error.
	}
	_ = a.out.WriteByte('\n')
	return a.out.Flush()
}

// exchange returns the next line that is no notification.
func (a *stdioAgent) exchange(parts ...[]byte) ([]byte, error) {
	if err := a.send(parts...); err != nil {
		return nil, err
	}
	for a.in.Scan() {
		if !bytes.HasPrefix(a.in.Bytes(), []byte(`{"jsonrpc":"2.0","method"`)) {
			return a.in.Bytes(), nil
		}
	}
	return nil, io.ErrUnexpectedEOF
}

// withTokenFile returns a new data directory.
func withTokenFile(t *testing.T) string { return filepath.Dir(writeFile(t, "token", testkit.Token)) }

// measureStdio compares agents that each run bridge-client stdio with agents that dial the same bridge themselves.
func measureStdio(t *testing.T, bin commands) comparison {
	bridge, data := bin.server(t), withTokenFile(t)
	bin.echo(t, "host", bridge.url)
	overStdio := route{name: "`bridge-client stdio`", connect: func(l load) *side {
		s := &side{text: prose(l.size), relays: []*process{bridge}}
		for range l.agents {
			a := startStdio(t, bin, bridge.url, data)
			s.agents = append(s.agents, a.call)
			s.relays = append(s.relays, a.process)
		}
		return s
	}}
	http := overHTTP(t, "HTTP", lightAgent, target{bridge.url + "/mcp", "app_echo", wire.Stateful}, bridge)
	return measure(t, "Agents on standard input and output, against agents on HTTP", http, overStdio)
}

// reportStartup gives the memory of bridge-client stdio, and the time that an agent waits for it.
func reportStartup(t *testing.T, bin commands) {
	bridge, data := bin.server(t), withTokenFile(t)
	bin.echo(t, "host", bridge.url)
	var running, none, idle []float64
	for range sized(*rounds, 1) {
		a := startStdio(t, bin, bridge.url, data, "--start")
		running = append(running, a.handshake.Seconds()*1000)
		idle = append(idle, a.resident())
		a.leave()
		none = append(none, handshakeWithNoBridge(t, bin).Seconds()*1000)
	}
	a, calls, small := startStdio(t, bin, bridge.url, data), sized(10_000, 2), prose(64)
	for i := range calls {
		testkit.Check(t, a.call(int64(i), small))
	}
	table("`bridge-client stdio`", "Measured")
	line("| Handshake with a running bridge | %.0f ms |", median(running))
	line("| Handshake that starts the bridge | %.0f ms |", median(none))
	line("| Resident after the handshake | %.1f MB |", median(idle)/1e6)
	line("| Resident at most, in %s calls of 64 B | %.1f MB |", thousands(float64(calls)), a.peak()/1e6)
}

// handshakeWithNoBridge has an agent start a bridge with a new data directory, and stops that again.
func handshakeWithNoBridge(t *testing.T, bin commands) time.Duration {
	base, data := &url.URL{Scheme: "http", Host: freeAddress(t)}, t.TempDir()
	defer func() {
		stop := command(bin.path("bridge-server"), "stop", "--data", data)
		stop.Stderr = os.Stderr
		testkit.Check(t, stop.Run())
	}()
	a := startStdio(t, bin, base.String(), data, "--start")
	defer a.leave()
	if !background.Serving(t.Context(), base) {
		t.Fatal("the handshake was answered, but no bridge has started")
	}
	return a.handshake
}
