package store

import (
	"context"
	"database/sql"
	"errors"
	"slices"
	"strings"
	"time"
)

// GapDamaged is the cause of a gap that stands in for entries which a damaged database has lost. It has the position
// of the last of them, and the other positions stay empty.
const GapDamaged = "damaged"

// Loss is what could not be read from a damaged database.
type Loss struct {
	// Tables are those of which some part was unreadable.
	Tables []string
	// Gaps is how many gaps were put in the place of entries.
	Gaps int
}

// salvage copies all readable rows of a database to a new file, in the current format.
func salvage(ctx context.Context, fromPath, toPath string) (loss Loss, err error) {
	damaged, err := connectToRead(fromPath)
	if err != nil {
		return loss, err
	}
	defer damaged.Close()
	from, err := damaged.BeginTx(ctx, nil) // one moment of the database, even if a bridge is writing to it
	if err != nil {
		return loss, err
	}
	defer func() { _ = from.Rollback() }() // it has only read
	version, err := sqlite.version(ctx, from)
	if err != nil {
		return loss, err
	}
	if err := createPrivate(toPath); err != nil {
		return loss, err
	}
	fresh, err := connect(toPath, "_pragma=journal_mode(OFF)") // a file that is not finished is never used
	if err != nil {
		return loss, err
	}
	err = transact(ctx, fresh, func(to *sql.Tx) error {
		loss.Tables, err = copyTables(ctx, from, to, version)
		if err != nil {
			return err
		}
		if err := sqlite.upgrade(ctx, to); err != nil {
			return err
		}
		loss.Gaps, err = mendLog(ctx, to)
		return err
	})
	return loss, errors.Join(err, fresh.Close(), flush(toPath))
}

// copyTables makes the tables of a format, fills them, and returns the names of those that were not wholly readable.
func copyTables(ctx context.Context, from, to *sql.Tx, version int) (incomplete []string, err error) {
	for _, statement := range slices.Concat(migrations[:version]...) {
		if _, err := to.ExecContext(ctx, statement); err != nil {
			return nil, err
		}
	}
	tables, err := tableNames(ctx, to)
	if err != nil {
		return nil, err
	}
	for _, table := range tables {
		c := tableCopy{from: from, to: to, table: table}
		if err := c.run(ctx); err != nil {
			return nil, err
		}
		if c.incomplete {
			incomplete = append(incomplete, table)
		}
	}
	return incomplete, nil
}

func tableNames(ctx context.Context, db querier) (names []string, err error) {
	err = eachRow(ctx, db, func(rows *sql.Rows) (bool, error) {
		var name string
		err := rows.Scan(&name)
		names = append(names, name)
		return true, err
	}, `SELECT name FROM sqlite_master WHERE type = 'table' ORDER BY name`)
	return names, err
}

// tableCopy copies one table in the order of its row IDs, which needs no index.
type tableCopy struct {
	from, to   *sql.Tx
	table      string
	insert     *sql.Stmt // ends with the transaction
	types      []*sql.ColumnType
	last       int64 // the ID of the last row that was read
	incomplete bool
}

// maxRowID is where the search for readable rows gives up. No table gets that far.
const maxRowID = 1 << 48

// run goes on behind each damaged stretch. It does not know how long that is, so it tries row after row, and then
// takes longer steps. They overshoot by at most one row in 64 of the stretch.
func (c *tableCopy) run(ctx context.Context) error {
	for after := int64(0); after < maxRowID; {
		err := eachRow(ctx, c.from, func(rows *sql.Rows) (bool, error) { return true, c.copyRow(ctx, rows) },
			`SELECT rowid, * FROM "`+c.table+`" NOT INDEXED WHERE rowid > $1 ORDER BY rowid`, after)
		if !isDamage(err) {
			return err
		}
		c.incomplete = true
		after = max(after, c.last)
		after += 1 + (after-c.last)/64
	}
	return nil
}

func (c *tableCopy) copyRow(ctx context.Context, rows *sql.Rows) (err error) {
	if c.insert == nil {
		if err := c.prepare(ctx, rows); err != nil {
			return err
		}
	}
	values := make([]any, len(c.types))
	pointers := make([]any, len(values))
	for i := range values {
		pointers[i] = &values[i]
	}
	if err := rows.Scan(pointers...); err != nil {
		return err
	}
	id, _ := values[0].(int64)
	if id <= c.last || id >= maxRowID || !c.plausible(values) {
		c.incomplete = true
		return nil
	}
	c.last = id
	result, err := c.insert.ExecContext(ctx, values[1:]...)
	if err != nil {
		return err
	}
	if inserted, _ := result.RowsAffected(); inserted == 0 { // it breaks a constraint
		c.incomplete = true
	}
	return nil
}

func (c *tableCopy) prepare(ctx context.Context, rows *sql.Rows) (err error) {
	c.types, err = rows.ColumnTypes()
	if err != nil {
		return err
	}
	onConflict := "IGNORE"
	if c.table == "counters" { // the migrations have made its rows
		onConflict = "REPLACE"
	}
	places := strings.Repeat(", ?", len(c.types)-1)[2:]
	//nolint:gosec // the name comes from the migrations
	c.insert, err = c.to.PrepareContext(ctx, `INSERT OR `+onConflict+` INTO "`+c.table+`" VALUES (`+places+`)`)
	return err
}

// plausible reports whether each value has its column's type. The bridge never stores a NUL in a text, since
// PostgreSQL could not, so one shows that part of the row was overwritten.
func (c *tableCopy) plausible(values []any) bool {
	for i, value := range values {
		switch column := c.types[i].DatabaseTypeName(); value := value.(type) {
		case string:
			if column == "BIGINT" || strings.IndexByte(value, 0) >= 0 {
				return false
			}
		case float64:
			return false
		case []byte:
			if column == "BIGINT" || column == "TEXT" {
				return false
			}
		}
	}
	return true
}

// mendLog puts a gap wherever entries are missing, makes the other tables agree with what is left, and returns the
// number of gaps. A gap has no start, since what it replaces may itself have been a gap.
func mendLog(ctx context.Context, tx *sql.Tx) (gaps int, err error) {
	err = runSteps(ctx, tx,
		// No source's ID may be given out again, even if only its entries are left.
		statement(`UPDATE counters SET value = MAX(value, (SELECT COALESCE(MAX(id), 0) FROM sources),
			(SELECT COALESCE(MAX(source), 0) FROM entries)) WHERE name = 'sources'`),
		statement(`UPDATE counters SET value = MAX(value, (SELECT COALESCE(MAX(change), 0) FROM tokens)) WHERE name = 'tokens'`),
		statement(`DELETE FROM entries WHERE position NOT BETWEEN 1 AND COALESCE((SELECT head FROM sources WHERE id = source), 0)`),
		statement(`DELETE FROM branches WHERE source NOT IN (SELECT id FROM sources)`),
		statement(`DELETE FROM milestones WHERE source NOT IN (SELECT id FROM sources)`),

		// Entries can be missing between two others, at the end, or at the start, where only the count of bytes shows it.
		statement(`CREATE TEMPORARY TABLE holes AS SELECT source, position - 1 AS position, received FROM (
			SELECT source, position, received, LAG(position) OVER (PARTITION BY source ORDER BY position) AS previous FROM entries)
			WHERE position > previous + 1`),
		statement(`INSERT INTO holes SELECT id, head, $1 FROM sources
			WHERE bytes > 0 AND NOT EXISTS (SELECT 1 FROM entries WHERE source = id AND position = head)`, millis(time.Now())),
		statement(`INSERT INTO holes SELECT source, MIN(position) - 1, MIN(received) FROM entries
			WHERE source NOT IN (SELECT source FROM holes) GROUP BY source
			HAVING MIN(position) > 1 AND SUM(entries.bytes) < (SELECT bytes FROM sources WHERE id = source)`),
		statement(`INSERT INTO entries (source, position, received, bytes, session, cause, gap_from, gap_to, body)
			SELECT source, position, received, $1, '', $2, 0, received, '' FROM holes`, entryOverhead, GapDamaged),
		statement(`UPDATE sources SET bytes = (SELECT COALESCE(SUM(bytes), 0) FROM entries WHERE source = id),
			revision = revision + (SELECT COUNT(*) FROM holes WHERE source = id)`))
	if err != nil {
		return 0, err
	}
	err = tx.QueryRowContext(ctx, `SELECT COUNT(*) FROM holes`).Scan(&gaps)
	return gaps, err
}
