package servers

import (
	"os"
	"path/filepath"
	"testing"
)

// Dump backs a database up with pg_dump, and returns a function that puts it back with pg_restore. The flags are
// those of docs/backup.md.
func (p *Postgres) Dump(t testing.TB, url string) (restore func()) {
	t.Helper()
	dir, err := os.MkdirTemp("", "mcpbridge-dump-") // the server's user could not enter the test's own
	check(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	if p.user != nil {
		check(t, os.Chown(dir, p.user.uid, p.user.gid))
	}
	file := filepath.Join(dir, "bridge.dump")
	p.tool(t, "pg_dump", "--format=custom", "--file", file, url)
	return func() {
		p.tool(t, "pg_restore", "--clean", "--if-exists", "--single-transaction", "--dbname", url, file)
	}
}

// Execute runs a statement in a database.
func (p *Postgres) Execute(t testing.TB, url, statement string) {
	t.Helper()
	p.tool(t, "psql", "--no-psqlrc", "--command", statement, url)
}
