package servers

import (
	"fmt"
	"net"
	"os"
	"os/user"
	"path/filepath"
	"strconv"
	"sync/atomic"
	"syscall"
	"testing"
)

// Postgres is a running PostgreSQL server. It asks for no password.
type Postgres struct {
	server
	bin, address string
	databases    atomic.Int64
}

// StartPostgres starts a server with no data. What it has committed outlives a Stop.
func StartPostgres(t testing.TB) *Postgres {
	t.Helper()
	initdb, err := filepath.EvalSymlinks(find(t, "initdb", "/usr/lib/postgresql/*/bin/initdb"))
	check(t, err)
	dir, err := os.MkdirTemp("", "mcpbridge-postgres-") // nobody could not enter the test's own
	check(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	p := &Postgres{bin: filepath.Dir(initdb), address: FreeAddress(t)}
	host, port, _ := net.SplitHostPort(p.address)
	p.server = server{t: t, ready: "ready to accept connections", quit: syscall.SIGQUIT, args: []string{
		filepath.Join(p.bin, "postgres"), "-D", dir, "-h", host, "-p", port, "-k", "",
		"-c", "fsync=off", "-c", "full_page_writes=off", "-c", "max_connections=300", "-c", "shared_buffers=32MB",
	}}
	if os.Geteuid() == 0 { // as whom it refuses to run
		p.user = nobody(t)
		check(t, os.Chown(dir, p.user.uid, p.user.gid))
	}
	p.tool(t, "initdb", "--pgdata", dir, "--username", "postgres", "--auth", "trust", "--encoding", "UTF8", "--no-locale", "--no-sync")
	p.run()
	return p
}

// NewDatabase returns the URL of an empty database. Parallel tests may call it.
func (p *Postgres) NewDatabase(t testing.TB) string {
	t.Helper()
	name := fmt.Sprint("test", p.databases.Add(1))
	url := func(name string) string { return "postgres://postgres@" + p.address + "/" + name + "?sslmode=disable" }
	p.tool(t, "createdb", "--maintenance-db", url("postgres"), name)
	return url(name)
}

func (p *Postgres) tool(t testing.TB, name string, args ...string) {
	t.Helper()
	if output, err := p.command(append([]string{filepath.Join(p.bin, name)}, args...)...).CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", name, err, output)
	}
}

func nobody(t testing.TB) *account {
	t.Helper()
	found, err := user.Lookup("nobody")
	check(t, err)
	uid, _ := strconv.Atoi(found.Uid)
	gid, _ := strconv.Atoi(found.Gid)
	return &account{uid, gid}
}
