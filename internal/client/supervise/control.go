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

// Report is what a process that publishes servers says of itself.
type Report struct {
	PID     int      `json:"pid"`
	Servers []Status `json:"servers"`
	// Files has the version that was last read of each config file, by its path. Problem is why that was not applied.
	Files   map[string]string `json:"files,omitempty"`
	Problem string            `json:"problem,omitempty"`
	// Error is why a restart was not done.
	Error string `json:"error,omitempty"`
}

// controlRequest is what the commands status and restart send to a running bridge-client.
type controlRequest struct {
	Restart string `json:"restart,omitempty"`
}

// controlDir is open to its user alone, which is all that guards the sockets in it.
func controlDir(data string) (string, error) { return datadir.Path(data, "run") }

// Listen opens this process's control socket, and answers [Ask] on it until the supervisor is closed.
func (s *Supervisor) Listen() error {
	dir, err := controlDir(s.Base.Dialer.Data)
	if err != nil {
		return err
	}
	if err := datadir.MakePrivate(dir); err != nil {
		return err
	}
	path := filepath.Join(dir, strconv.Itoa(os.Getpid()))
	_ = os.Remove(path) // a killed process with our ID may have left it
	listener, err := new(net.ListenConfig).Listen(s.ctx, "unix", path)
	if err != nil {
		return err
	}
	closed := make(chan struct{})
	context.AfterFunc(s.ctx, func() {
		_ = listener.Close()
		close(closed)
	})
	s.running.Go(func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				break
			}
			s.answer(conn)
		}
		<-closed // Close removes the socket's file, which must happen before the process ends
	})
	return nil
}

func (s *Supervisor) answer(conn net.Conn) {
	defer func() { _ = conn.Close() }()
	_ = conn.SetDeadline(time.Now().Add(controlTimeout))
	var request controlRequest
	if json.NewDecoder(io.LimitReader(conn, 4<<10)).Decode(&request) != nil {
		return
	}
	s.mu.Lock()
	report := Report{PID: os.Getpid(), Files: s.versions, Problem: s.reloadError}
	s.mu.Unlock()
	if request.Restart != "" {
		if err := s.Restart(request.Restart); err != nil {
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
		asking.Go(func() {
			reports[i], failures[i] = askOne(ctx, filepath.Join(dir, socket.Name()), controlRequest{Restart: restart})
		})
	}
	asking.Wait()
	return slices.DeleteFunc(reports, func(r Report) bool { return r.PID == 0 }), errors.Join(failures...)
}

// windowsRefused is WSAECONNREFUSED, which Go does not map to [syscall.ECONNREFUSED].
const windowsRefused = syscall.Errno(10061)

// askOne sends a request to one control socket. It removes a socket whose process was killed, and
// then returns an empty report.
func askOne(ctx context.Context, path string, request controlRequest) (report Report, err error) {
	conn, err := (&net.Dialer{Timeout: controlTimeout}).DialContext(ctx, "unix", path)
	if errors.Is(err, syscall.ECONNREFUSED) || errors.Is(err, windowsRefused) {
		return report, os.Remove(path)
	}
	if err != nil {
		return report, err
	}
	defer func() { _ = conn.Close() }()
	_ = conn.SetDeadline(time.Now().Add(controlTimeout))
	err = json.NewEncoder(conn).Encode(request)
	if err == nil {
		err = json.NewDecoder(conn).Decode(&report)
	}
	if err != nil {
		return report, fmt.Errorf("the process with ID %s did not answer: %w", filepath.Base(path), err)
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
			oneLine := strings.Join(strings.Fields(s.LastError), " ")
			_, _ = fmt.Fprintf(table, "%s\t%s\t%d\t%d\t%s\n", s.Name, s.State, s.Restarts, report.PID, oneLine)
		}
	}
	_ = table.Flush() // to memory
	for _, report := range reports {
		if report.Problem != "" {
			fmt.Fprintf(&out, "\nProcess %d cannot read its config, and keeps the last good one: %s\n", report.PID, report.Problem)
		}
	}
	return out.String()
}
