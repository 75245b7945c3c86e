package store

import (
	"context"
	"errors"
	"os"
)

// CopyFile writes one moment of a SQLite database to a new file, and checks that. A bridge may be using the database.
// If it is damaged, the copy has what could be read, with gaps, and the loss is not nil.
func CopyFile(ctx context.Context, from, to string) (*Loss, error) {
	err := copyDatabase(ctx, from, to)
	if err == nil {
		err = VerifyFile(ctx, to)
	}
	if !isDamage(err) {
		return nil, err
	}
	if err := os.Remove(to); err != nil {
		return nil, err
	}
	loss, err := salvage(ctx, from, to)
	return &loss, err
}

func copyDatabase(ctx context.Context, from, to string) error {
	if err := createPrivate(to); err != nil {
		return err
	}
	db, err := connectToRead(from)
	if err != nil {
		return err
	}
	_, err = db.ExecContext(ctx, "VACUUM INTO $1", to)
	return errors.Join(err, db.Close(), flush(to))
}

// VerifyFile reads all of a database that nobody is using. It fails if that is damaged, is not a bridge's, or has a
// newer format.
func VerifyFile(ctx context.Context, path string) error {
	db, err := connect(path, "mode=ro&immutable=1")
	if err != nil {
		return err
	}
	defer db.Close()
	version, err := sqlite.version(ctx, db)
	if err != nil {
		return err
	}
	if version == 0 {
		return errors.New("it is not the database of a bridge")
	}
	if err := checkIntegrity(ctx, db, "PRAGMA integrity_check"); err != nil {
		return err
	}
	var overwritten bool
	err = db.QueryRowContext(ctx, `SELECT EXISTS (SELECT 1 FROM entries WHERE instr(CAST(body AS BLOB), x'00'))`).Scan(&overwritten)
	if overwritten {
		return errDamaged
	}
	return err
}
