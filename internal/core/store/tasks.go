package store

import (
	"context"
	"database/sql"
	"time"
)

// Task says who started a task at an instance of a host. Each part is a digest, that of the host from [Store.Digest].
type Task struct{ Host, ID, Owner string }

// PutTasks stores tasks, each in the place of any with its host and ID, and removes those made before a time.
func (db *DB) PutTasks(tasks []Task, oldest time.Time) error {
	return db.writeApart(func(ctx context.Context, tx *sql.Tx) error {
		_, err := tx.ExecContext(ctx, `DELETE FROM tasks WHERE made < $1`, millis(oldest))
		for i := 0; i < len(tasks) && err == nil; i++ {
			_, err = tx.ExecContext(ctx, `INSERT INTO tasks VALUES ($1, $2, $3, $4) ON CONFLICT (host, id) DO UPDATE SET owner = $3, made = $4`,
				tasks[i].Host, tasks[i].ID, tasks[i].Owner, millis(time.Now()))
		}
		return err
	})
}

// HasTask reports whether a task was stored since oldest or, if it has no ID, any of its host and owner.
func (db *DB) HasTask(t Task, oldest time.Time) (found bool, err error) {
	err = db.query(func(*sql.Rows) (bool, error) { found = true; return false, nil },
		`SELECT 1 FROM tasks WHERE host = $1 AND owner = $2 AND (id = $3 OR $3 = '') AND made >= $4 LIMIT 1`,
		t.Host, t.Owner, t.ID, millis(oldest))
	return found, err
}
