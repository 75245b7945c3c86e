package supervise

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"text/tabwriter"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/base/datadir"
)

const controlTimeout = 5 * time.Second

// Report is what a running bridge-client says of itself.
type Report struct {
	PID     int      `json:"pid"`
	Servers []Status `json:"servers"`
	// Error is why a restart was not done.
	Error string `json:"error,omitempty"`
}

type order struct {
	Restart string `json:"restart,omitempty"`
}

// controlDir is open to its user alone, which is all that guards the sockets in it.
func controlDir(data string) (string, error) { return datadir.Path(data, "run") }

// Listen answers [Ask] until the supervisor is closed.
func (s *Supervisor) Listen() error {
	dir, err := controlDir(s.Base.Dialer.Data)
	if err == nil {
		err = os.MkdirAll(dir, 0o700)
	}
	if err != nil {
		return err
	}
	path := filepath.Join(dir, strconv.Itoa(os.Getpid()))
	_ = os.Remove(path) // a killed process with our ID may have left it
	listener, err := new(net.ListenConfig).Listen(s.ctx, "unix", path)
	if err != nil {
		return err
	}
	closed := make(chan struct{})
	context.AfterFunc(s.ctx, func() { _ = listener.Close(); close(closed) })
	s.running.Go(func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			s.answer(conn)
		}
		<-closed
	})
	return nil
}

func (s *Supervisor) answer(conn net.Conn) {
	defer func() { _ = conn.Close() }()
	_ = conn.SetDeadline(time.Now().Add(controlTimeout))
	var o order
	if json.NewDecoder(io.LimitReader(conn, 4<<10)).Decode(&o) != nil {
		return
	}
	report := Report{PID: os.Getpid()}
	if o.Restart != "" {
		if err := s.Restart(o.Restart); err != nil {
			report.Error = err.Error()
		}
	}
	report.Servers = s.Statuses()
	_ = json.NewEncoder(conn).Encode(report) // the one who asked sees the failure
}

// Ask has each of the user's running clients report, after restarting the server of that name, if
// one is given. The error is about those that did not answer.
func Ask(ctx context.Context, data, restart string) ([]Report, error) {
	dir, err := controlDir(data)
	if err != nil {
		return nil, err
	}
	sockets, _ := os.ReadDir(dir) // it is missing if none ever ran
	reports, failures := make([]Report, len(sockets)), make([]error, len(sockets))
	var asking sync.WaitGroup
	for i, socket := range sockets {
		asking.Go(func() { reports[i], failures[i] = askOne(ctx, filepath.Join(dir, socket.Name()), order{restart}) })
	}
	asking.Wait()
	return slices.DeleteFunc(reports, func(r Report) bool { return r.PID == 0 }), errors.Join(failures...)
}

func askOne(ctx context.Context, path string, o order) (report Report, err error) {
	conn, err := (&net.Dialer{Timeout: controlTimeout}).DialContext(ctx, "unix", path)
	if errors.Is(err, syscall.ECONNREFUSED) || errors.Is(err, syscall.Errno(10061)) { // the second is Windows's
		return report, os.Remove(path) // its process was killed
	} else if err != nil {
		return report, err
	}
	defer func() { _ = conn.Close() }()
	if err := errors.Join(conn.SetDeadline(time.Now().Add(controlTimeout)), json.NewEncoder(conn).Encode(o), json.NewDecoder(conn).Decode(&report)); err != nil {
		return report, fmt.Errorf("the bridge-client with process ID %s did not answer: %w", filepath.Base(path), err)
	}
	return report, nil
}

// Table shows reports to a person.
func Table(reports []Report) string {
	var out strings.Builder
	table := tabwriter.NewWriter(&out, 0, 0, 2, ' ', 0)
	_, _ = fmt.Fprintln(table, "NAME\tSTATE\tRESTARTS\tCLIENT\tLAST ERROR")
	for _, report := range reports {
		for _, s := range report.Servers {
			_, _ = fmt.Fprintf(table, "%s\t%s\t%d\t%d\t%s\n", s.Name, s.State, s.Restarts, report.PID, strings.Join(strings.Fields(s.LastError), " "))
		}
	}
	_ = table.Flush() // to memory
	return out.String()
}
