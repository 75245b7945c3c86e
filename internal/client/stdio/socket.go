// Package stdio carries MCP over standard input and output: our own, or a child process's.
// [New] makes a socket of any reader and writer, and [Start] runs a server as a [Child].
package stdio

import (
	"bytes"
	"errors"
	"io"

	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// Socket is a [wire.Socket] with one message on each line.
type Socket struct {
	// Noise, if set, gets the lines that cannot be a message, which are then skipped.
	Noise func(line []byte)

	lines *wire.Lines
	w     io.WriteCloser
	err   error // The error that ended reading.
}

// New reads messages of up to limit bytes from r, and writes to w.
func New(r io.Reader, w io.WriteCloser, limit int) *Socket {
	return &Socket{lines: wire.NewLines(r, limit), w: w}
}

// Read skips empty lines.
func (s *Socket) Read() ([]byte, bool, error) {
	for s.err == nil {
		line, err := s.lines.Next()
		if bad, ok := errors.AsType[*wire.BadFrame](err); ok {
			return nil, false, bad
		}
		s.err = err
		line = bytes.TrimSpace(line)
		switch {
		case len(line) == 0:
		case s.Noise != nil && (line[0] != '{' || !bytes.Contains(line, []byte(`"jsonrpc"`))):
			s.Noise(line)
		default:
			return line, false, nil
		}
	}
	return nil, false, s.err
}

func (s *Socket) Write(frame []byte) error {
	_, err := s.w.Write(append(frame, '\n'))
	return err
}

// Close closes the output. It does not interrupt a Read.
func (s *Socket) Close(int, string) error { return s.w.Close() }
