package backup

import (
	"archive/zip"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"github.com/mcpbridge/mcpbridge/internal/base/datadir"
	"github.com/mcpbridge/mcpbridge/internal/core/store"
)

// These are names in the data directory.
const (
	// inUseName is a lock that every bridge-server on the directory shares, even one whose database is elsewhere.
	inUseName = "bridge-server.lock"
	// unfinishedName is the directory of checked files that a restore is moving into place.
	unfinishedName = "restoring"
	// replacedPrefix begins the name of each directory to which a restore has moved the files that were there.
	replacedPrefix = "replaced-"
)

const sqliteMagic = "SQLite format 3\x00"

// MarkInUse keeps [Restore] out of a directory until release is called. It fails if a restore is at work there, or did not finish.
func MarkInUse(dir string) (release func(), err error) {
	lock := flock.New(filepath.Join(dir, inUseName))
	release = func() { _ = lock.Close() }
	// An error means that the directory is missing or read-only, which a bridge on PostgreSQL can live with.
	if locked, err := lock.TryRLock(); !locked && err == nil {
		return nil, fmt.Errorf("a restore is at work in %s; start the bridge when it has finished", dir)
	}
	if err := checkFinished(dir); err != nil {
		release()
		return nil, err
	}
	return release, nil
}

// lockOut keeps every bridge out of a directory, or fails if one is running there.
func lockOut(ctx context.Context, dir string) (release func(), err error) {
	running := fmt.Errorf("a bridge is running on %s; stop it first", dir)
	inUse := flock.New(filepath.Join(dir, inUseName))
	if locked, err := inUse.TryLock(); !locked {
		return nil, cmp.Or(err, running)
	}
	database, err := store.Lock(ctx, dir) // an embedder or an older release holds only this one
	if errors.Is(err, store.ErrLocked) {
		err = running
	}
	if err != nil {
		return nil, errors.Join(err, inUse.Close())
	}
	return func() { _, _ = database.Close(), inUse.Close() }, nil
}

// checkFinished fails if a restore was interrupted while it exchanged the files.
func checkFinished(dir string) error {
	if _, err := os.Stat(filepath.Join(dir, unfinishedName)); err == nil {
		return fmt.Errorf("a restore in %s did not finish; run bridge-server restore again", dir)
	}
	return nil
}

// Restore puts a backup in the place of what dir holds, and keeps that in a directory within it. It changes nothing if
// a bridge is running there, or if the backup is not sound. The file may also be a bare copy of the database; then only
// the database is replaced.
func Restore(ctx context.Context, dir, file string) (Summary, error) {
	if _, err := os.Stat(file); err != nil {
		return Summary{}, err
	}
	if err := datadir.MakePrivate(dir); err != nil {
		return Summary{}, err
	}
	release, err := lockOut(ctx, dir)
	if err != nil {
		return Summary{}, err
	}
	defer release()
	unpacked := filepath.Join(dir, unfinishedName+"-unchecked")
	if err := errors.Join(os.RemoveAll(unpacked), datadir.MakePrivate(unpacked)); err != nil {
		return Summary{}, err
	}
	defer os.RemoveAll(unpacked)
	files, onlyDatabase, err := unpack(ctx, file, unpacked)
	if err != nil {
		return Summary{}, fmt.Errorf("%s cannot be restored, and nothing was changed: %w", file, err)
	}
	replaced, err := exchange(dir, unpacked, func(name string) bool {
		return !staysInPlace(name) && (!onlyDatabase || strings.HasPrefix(name, store.File))
	})
	return Summary{Files: files, Replaced: replaced}, err
}

// unpack writes the files of a backup into an empty directory, and checks them.
func unpack(ctx context.Context, file, into string) (files []string, onlyDatabase bool, err error) {
	in, err := os.Open(file) //nolint:gosec // the operator named it
	if err != nil {
		return nil, false, err
	}
	defer in.Close()
	start := make([]byte, len(sqliteMagic))
	_, _ = in.ReadAt(start, 0) // a file that is too short is not a zip archive either
	onlyDatabase = string(start) == sqliteMagic
	if onlyDatabase {
		if info, err := os.Stat(file + "-wal"); err == nil && info.Size() > 0 {
			return nil, false, fmt.Errorf("part of it is in %s-wal; run bridge-server backup on its directory, and restore that", file)
		}
		files, err = []string{store.File}, writeFile(filepath.Join(into, store.File), in, 0o600)
	} else {
		files, err = unzip(ctx, in, into)
	}
	if err != nil {
		return nil, false, err
	}
	database := filepath.Join(into, store.File)
	if _, err := os.Stat(database); err == nil {
		if err := store.VerifyFile(ctx, database); err != nil {
			return nil, false, fmt.Errorf("%s: %w", store.File, err)
		}
	}
	return files, onlyDatabase, nil
}

func unzip(ctx context.Context, in *os.File, into string) (files []string, err error) {
	info, err := in.Stat()
	if err != nil {
		return nil, err
	}
	archive, err := zip.NewReader(in, info.Size())
	if err != nil {
		return nil, fmt.Errorf("it is not a backup, or was cut short: %w", err)
	}
	if err := checkManifest(archive); err != nil {
		return nil, err
	}
	for _, entry := range archive.File {
		if entry.Name == manifestName || entry.FileInfo().IsDir() {
			continue
		}
		name, inData := strings.CutPrefix(entry.Name, dataPrefix)
		local, err := filepath.Localize(name)
		top, _, _ := strings.Cut(name, "/")
		if !inData || err != nil || staysInPlace(top) || name != store.File && strings.HasPrefix(name, store.File+"-") {
			return nil, fmt.Errorf("it has the file %q, which no backup has", entry.Name)
		}
		if err := errors.Join(ctx.Err(), extract(entry, filepath.Join(into, local))); err != nil {
			return nil, fmt.Errorf("%q: %w", name, err)
		}
		files = append(files, name)
	}
	if len(files) == 0 {
		return nil, errors.New("it holds no files")
	}
	return files, nil
}

func checkManifest(archive *zip.Reader) error {
	entry, err := archive.Open(manifestName)
	if err != nil {
		return fmt.Errorf("it is not a backup of a bridge: %w", err)
	}
	defer entry.Close()
	var m manifest
	if err := json.NewDecoder(io.LimitReader(entry, 64<<10)).Decode(&m); err != nil {
		return fmt.Errorf("%s: %w", manifestName, err)
	}
	if m.Format != format {
		return fmt.Errorf("its format is %d, and this version of mcpbridge knows only %d", m.Format, format)
	}
	return nil
}

// extract fails if the entry does not match its checksum.
func extract(entry *zip.File, path string) error {
	content, err := entry.Open()
	if err != nil {
		return err
	}
	defer content.Close()
	return writeFile(path, content, privateMode(entry.Mode()))
}

func writeFile(path string, content io.Reader, mode fs.FileMode) error {
	if err := datadir.MakePrivate(filepath.Dir(path)); err != nil {
		return err
	}
	out, err := os.OpenFile(path, os.O_CREATE|os.O_EXCL|os.O_WRONLY, mode) //nolint:gosec // the name was checked
	if err != nil {
		return err
	}
	_, err = io.Copy(out, content)
	return errors.Join(err, out.Sync(), out.Close())
}

// exchange moves the entries of dir that are to be replaced aside, and those of unpacked in. That takes several steps,
// so meanwhile unpacked has a name that keeps a bridge from starting.
func exchange(dir, unpacked string, isReplaced func(name string) bool) (replaced string, err error) {
	unfinished := filepath.Join(dir, unfinishedName)
	if err := os.RemoveAll(unfinished); err != nil { // an interrupted restore has left only copies there
		return "", err
	}
	if err := datadir.Replace(unpacked, unfinished); err != nil {
		return "", err
	}
	replaced, err = os.MkdirTemp(dir, replacedPrefix+time.Now().UTC().Format("20060102-150405-"))
	if err == nil {
		err = moveEntries(dir, replaced, isReplaced)
	}
	if err == nil {
		err = moveEntries(unfinished, dir, func(string) bool { return true })
	}
	if err != nil {
		return "", fmt.Errorf("the restore did not finish; run it again when this is put right: %w", err)
	}
	if os.Remove(replaced) == nil { // it was empty
		replaced = ""
	}
	return replaced, os.Remove(unfinished)
}

func moveEntries(from, to string, wanted func(name string) bool) error {
	entries, err := os.ReadDir(from)
	for _, entry := range entries {
		if err == nil && wanted(entry.Name()) {
			err = datadir.Replace(filepath.Join(from, entry.Name()), filepath.Join(to, entry.Name()))
		}
	}
	return err
}
