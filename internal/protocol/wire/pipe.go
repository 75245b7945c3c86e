package wire

import (
	"errors"
	"io"
	"net"
	"sync"
)

// Pipe returns two sockets that are joined in memory. A write waits for the other end's read.
func Pipe() (Socket, Socket) {
	shared := &pipe{closed: make(chan struct{})}
	a, b := make(chan []byte), make(chan []byte)
	return pipeEnd{shared, a, b}, pipeEnd{shared, b, a}
}

type pipe struct {
	once   sync.Once
	closed chan struct{}
	cause  error
}

type pipeEnd struct {
	*pipe
	in  <-chan []byte
	out chan<- []byte
}

func (p pipeEnd) Read() ([]byte, bool, error) {
	select {
	case frame := <-p.in:
		return frame, false, nil
	case <-p.closed:
		return nil, false, p.cause
	}
}

func (p pipeEnd) Write(frame []byte) error {
	select {
	case p.out <- frame:
		return nil
	case <-p.closed:
		return net.ErrClosed
	}
}

func (p pipeEnd) Close(code int, reason string) error {
	p.once.Do(func() {
		p.cause = io.EOF
		if code != CloseNormal {
			p.cause = errors.New(reason)
		}
		close(p.closed)
	})
	return nil
}
