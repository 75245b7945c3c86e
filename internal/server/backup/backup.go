// Package backup writes all that a data directory holds to one file, and puts it back. Begin with [Write] and [Restore].
//
// A backup is a zip archive. It has the file mcpbridge-backup.json, which gives its format, and the directory's files
// under data/. Nothing here lists those files, so whatever a later version keeps in the directory is covered too.
package backup

import (
	"archive/zip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/base/datadir"
	"github.com/mcpbridge/mcpbridge/internal/core/store"
)

const (
	format       = 1
	manifestName = "mcpbridge-backup.json"
	dataPrefix   = "data/"
)

type manifest struct {
	Format  int       `json:"format"`
	Created time.Time `json:"created"`
}

// Summary says what a backup or a restore has done.
type Summary struct {
	// Files are the paths within the data directory, with slashes.
	Files []string
	// Skipped are the paths that a backup left out since they are not regular files.
	Skipped []string
	// Loss is set if the database was damaged, so that the backup has only what could be read.
	Loss *store.Loss
	// Replaced is the directory to which a restore has moved the files that were there. It is empty if there were none.
	Replaced string
}

// staysInPlace reports whether an entry at the top of the data directory is neither backed up nor replaced. Such an
// entry belongs to a running process or to the file system, or holds what an earlier restore or rebuild has put aside.
func staysInPlace(name string) bool {
	return name == "run" || name == "lost+found" || strings.HasSuffix(name, ".lock") ||
		strings.HasPrefix(name, replacedPrefix) || strings.HasPrefix(name, unfinishedName) || strings.HasPrefix(name, store.DamagedPrefix)
}

// Write makes a backup of dir. A bridge may be running on it. The file appears only when it is complete, and replaces
// nothing but another backup.
func Write(ctx context.Context, dir, file string) (Summary, error) {
	if err := checkPlaces(dir, file); err != nil {
		return Summary{}, err
	}
	// The work is done beside the file, where there must be room for it anyway.
	work, err := os.MkdirTemp(filepath.Dir(file), ".mcpbridge-backup-")
	if err != nil {
		return Summary{}, err
	}
	defer os.RemoveAll(work)
	if err := datadir.Restrict(work); err != nil {
		return Summary{}, err
	}
	out, err := os.CreateTemp(work, "archive-") // with mode 0600
	if err != nil {
		return Summary{}, err
	}
	w := &writer{archive: zip.NewWriter(out), dir: dir, work: work}
	err = w.addAll(ctx)
	if err := errors.Join(err, w.archive.Close(), out.Sync(), out.Close()); err != nil {
		return Summary{}, err
	}
	return w.summary, datadir.Replace(out.Name(), file)
}

func checkPlaces(dir, file string) error {
	if err := checkFinished(dir); err != nil {
		return err
	}
	dataInfo, err := os.Stat(dir)
	if err != nil {
		return fmt.Errorf("there is no data directory to back up; give the bridge's --data: %w", err)
	}
	place, err := filepath.Abs(file)
	if err != nil {
		return err
	}
	for ; place != filepath.Dir(place); place = filepath.Dir(place) {
		if info, err := os.Stat(place); err == nil && os.SameFile(info, dataInfo) {
			return fmt.Errorf("%s is inside the data directory; keep backups elsewhere", file)
		}
	}
	if info, err := os.Stat(file); err == nil && (!info.Mode().IsRegular() || info.Size() > 0 && !isBackup(file)) {
		return fmt.Errorf("%s exists and is not a backup, so it is left as it is; choose another name", file)
	}
	return nil
}

func isBackup(file string) bool {
	archive, err := zip.OpenReader(file)
	if err != nil {
		return false
	}
	defer archive.Close()
	_, err = fs.Stat(archive, manifestName)
	return err == nil
}

type writer struct {
	archive   *zip.Writer
	dir, work string
	summary   Summary
}

func (w *writer) addAll(ctx context.Context) error {
	now := time.Now().UTC()
	entry, err := w.archive.CreateHeader(&zip.FileHeader{Name: manifestName, Modified: now})
	if err != nil {
		return err
	}
	if err := json.NewEncoder(entry).Encode(manifest{format, now}); err != nil {
		return err
	}
	err = fs.WalkDir(os.DirFS(w.dir), ".", func(name string, entry fs.DirEntry, err error) error {
		switch leftOut := path.Dir(name) == "." && staysInPlace(name); {
		case leftOut && entry.IsDir():
			return fs.SkipDir
		case leftOut, strings.HasPrefix(name, store.File+"-"), strings.HasPrefix(name, store.File+"."):
			return nil // the copy of the database has all that matters of the files beside it
		case err != nil || entry.IsDir():
			return err
		}
		return w.add(ctx, name)
	})
	if err == nil && len(w.summary.Files) == 0 {
		return fmt.Errorf("%s holds nothing to back up; give the bridge's --data", w.dir)
	}
	return err
}

// add follows a link to a file, and stores its content.
func (w *writer) add(ctx context.Context, name string) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	source := filepath.Join(w.dir, filepath.FromSlash(name))
	info, err := os.Stat(source)
	switch {
	case errors.Is(err, fs.ErrNotExist): // it was a temporary file, or is a link to nothing
		return nil
	case err != nil:
		return err
	case !info.Mode().IsRegular():
		w.summary.Skipped = append(w.summary.Skipped, name)
		return nil
	case name == store.File:
		snapshot := filepath.Join(w.work, store.File)
		w.summary.Loss, err = store.CopyFile(ctx, source, snapshot)
		if err != nil {
			return fmt.Errorf("%s: %w", source, err)
		}
		source = snapshot
	}
	content, err := os.Open(source) //nolint:gosec // the operator's own directory
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	defer content.Close()
	header := &zip.FileHeader{Name: dataPrefix + name, Method: zip.Deflate, Modified: info.ModTime()}
	header.SetMode(privateMode(info.Mode()))
	entry, err := w.archive.CreateHeader(header)
	if err != nil {
		return err
	}
	w.summary.Files = append(w.summary.Files, name)
	_, err = io.Copy(entry, content)
	return err
}

// privateMode keeps only whether a file can be run.
func privateMode(mode fs.FileMode) fs.FileMode { return 0o600 | mode&0o100 }
