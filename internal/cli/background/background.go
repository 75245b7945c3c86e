// Package background runs one bridge for a data directory as a process of its own, which no terminal or
// agent owns.
//
// Three processes take part. bridge-client calls [Request], which runs "bridge-server start". That calls
// [Bridge.Start], which starts "bridge-server background" and exits once it serves. That calls [Bridge.Own].
// Because the one in the middle exits, an agent that kills all its descendants does not kill the bridge.
package background

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"github.com/mcpbridge/mcpbridge/internal/base/datadir"
	"github.com/mcpbridge/mcpbridge/internal/base/tokenfile"
)

const (
	// Timeout is how long a bridge may take to start, or to stop. Stopping includes 30 s for calls in flight.
	Timeout = time.Minute

	pollEvery = 25 * time.Millisecond
	// ownWait is how long a new bridge waits for the lock, which one that is exiting may still hold.
	ownWait = 3 * time.Second
	// maxErrorFile is the size past which the file of standard error is begun anew at a start.
	maxErrorFile = 1 << 20
)

// ErrRunning is returned by [Bridge.Own] if the data directory has a background bridge already.
var ErrRunning = errors.New("this data directory has a background bridge already; stop it with bridge-server stop, or give another --data")

// Bridge is the background bridge of one data directory, whether or not it is running.
type Bridge struct {
	// Dir is the absolute path of the data directory.
	Dir string
}

// In returns the bridge of a data directory, or of the default one if data is empty.
func In(data string) (Bridge, error) {
	dir, err := datadir.Path(data, "")
	if err == nil {
		dir, err = filepath.Abs(dir)
	}
	return Bridge{Dir: dir}, err
}

// LogFile is the path of the bridge's log.
func (b Bridge) LogFile() string { return filepath.Join(b.Dir, "bridge.log") }

// ConfigFile is the path of the bridge's settings. The file need not exist.
func (b Bridge) ConfigFile() string { return filepath.Join(b.Dir, "bridge.yaml") }

// ServersFile is the path of the MCP servers that the bridge publishes. The file need not exist.
func (b Bridge) ServersFile() string { return filepath.Join(b.Dir, "mcp.json") }

// errorFile gets the bridge's standard error: why it could not start, or the trace of a crash.
func (b Bridge) errorFile() string { return filepath.Join(b.Dir, "bridge.err") }

// pidFile holds the bridge's process ID. Backups leave out a file whose name ends as this one does.
func (b Bridge) pidFile() string { return filepath.Join(b.Dir, "bridge.pid.lock") }

// runLock is held for as long as the bridge's process lives.
func (b Bridge) runLock() *flock.Flock { return flock.New(filepath.Join(b.Dir, "bridge.lock")) }

// exclusively runs work while no other process starts or stops this bridge, for at most [Timeout].
func (b Bridge) exclusively(ctx context.Context, work func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, Timeout)
	defer cancel()
	if err := datadir.MakePrivate(b.Dir); err != nil {
		return err
	}
	lock := flock.New(filepath.Join(b.Dir, "start.lock"))
	if _, err := lock.TryLockContext(ctx, pollEvery); err != nil {
		return fmt.Errorf("waiting for another start or stop of the bridge: %w", err)
	}
	defer func() { _ = lock.Unlock() }()
	return work(ctx)
}

// Address returns the address on which a background bridge must listen to have this base URL.
func Address(base *url.URL) (string, error) {
	if base.Scheme != "http" || !tokenfile.IsLoopback(base.Hostname()) || strings.Trim(base.Path, "/") != "" || base.Port() == "0" {
		return "", fmt.Errorf("a bridge can be started only at a loopback URL such as http://127.0.0.1:7777, and not at %s", base)
	}
	return net.JoinHostPort(base.Hostname(), cmp.Or(base.Port(), "80")), nil
}

// Serving reports whether a bridge answers at base, however it was started.
func Serving(ctx context.Context, base *url.URL) bool {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, base.JoinPath("healthz").String(), nil)
	if err != nil {
		return false
	}
	response, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(request)
	if err != nil {
		return false
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(io.LimitReader(response.Body, 64))
	return response.StatusCode == http.StatusOK && string(body) == "ok\n"
}

// Start makes sure that a bridge serves base. If none does, it runs command, which must call [Bridge.Own]
// and then serve, and reports true. Of the processes that call it at once, only one runs its command.
func (b Bridge) Start(ctx context.Context, base *url.URL, command []string) (started bool, err error) {
	err = b.exclusively(ctx, func(ctx context.Context) error {
		if Serving(ctx, base) {
			return nil
		}
		started = true
		return b.spawn(ctx, base, command)
	})
	return started, err
}

// spawn starts command apart from this process, and waits until it serves or exits.
func (b Bridge) spawn(ctx context.Context, base *url.URL, command []string) error {
	if info, err := os.Stat(b.errorFile()); err == nil && info.Size() > maxErrorFile {
		_ = os.Remove(b.errorFile())
	}
	stderr, err := os.OpenFile(b.errorFile(), os.O_RDWR|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	defer stderr.Close()
	earlier, err := stderr.Seek(0, io.SeekEnd)
	if err != nil {
		return err
	}
	cmd := exec.CommandContext(context.WithoutCancel(ctx), command[0], command[1:]...) //nolint:gosec // It is this program.
	cmd.Dir, cmd.Stderr, cmd.SysProcAttr = b.Dir, stderr, detached()
	if err := cmd.Start(); err != nil {
		return err
	}
	exited := make(chan error, 1)
	go func() { exited <- cmd.Wait() }()
	for !Serving(ctx, base) {
		select {
		case <-time.After(pollEvery):
		case <-ctx.Done():
			return fmt.Errorf("the bridge does not answer at %s; see %s: %w", base, b.LogFile(), ctx.Err())
		case <-exited:
			if Serving(ctx, base) { // One that was started by other means got there first.
				return nil
			}
			said, _ := io.ReadAll(io.NewSectionReader(stderr, earlier, 4<<10))
			cause := strings.TrimPrefix(strings.TrimSpace(string(said)), serverName+": ")
			return fmt.Errorf("the bridge could not start: %s", cmp.Or(cause, cmd.ProcessState.String()))
		}
	}
	return nil
}

// Own makes this process the background bridge, until it calls release.
func (b Bridge) Own(ctx context.Context) (release func(), err error) {
	if err := datadir.MakePrivate(b.Dir); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, ownWait)
	defer cancel()
	lock := b.runLock()
	_, err = lock.TryLockContext(ctx, pollEvery)
	if errors.Is(err, context.DeadlineExceeded) {
		return nil, ErrRunning
	}
	if err != nil {
		return nil, err
	}
	release = func() {
		_ = os.Remove(b.pidFile())
		_ = lock.Unlock()
	}
	if err := datadir.Save(b.pidFile(), fmt.Appendln(nil, os.Getpid()), datadir.Replace); err != nil {
		release()
		return nil, err
	}
	return release, nil
}

// Process returns the ID of the bridge's process, or 0 if it is not running. It goes by the lock,
// since the ID that a crash has left may now be another program's.
func (b Bridge) Process() (int, error) {
	text, err := os.ReadFile(b.pidFile())
	if errors.Is(err, os.ErrNotExist) {
		return 0, nil
	}
	if err != nil {
		return 0, err
	}
	lock := b.runLock()
	defer func() { _ = lock.Unlock() }()
	if free, err := lock.TryRLock(); free || err != nil {
		return 0, err
	}
	pid, err := strconv.Atoi(strings.TrimSpace(string(text)))
	if err != nil || pid <= 0 {
		return 0, fmt.Errorf("%s does not hold a process ID", b.pidFile())
	}
	return pid, nil
}

// Stop stops the bridge, waits until it has ended, and reports whether it was running.
func (b Bridge) Stop(ctx context.Context) (stopped bool, err error) {
	err = b.exclusively(ctx, func(ctx context.Context) error {
		pid, err := b.Process()
		if pid == 0 {
			return err
		}
		stopped = true
		if err := terminate(pid); err != nil {
			return fmt.Errorf("stopping process %d: %w", pid, err)
		}
		lock := b.runLock()
		if _, err := lock.TryRLockContext(ctx, pollEvery); err != nil {
			return fmt.Errorf("process %d has not ended; see %s: %w", pid, b.LogFile(), err)
		}
		return lock.Unlock()
	})
	return stopped, err
}
