package audit

import (
	"bytes"
	"errors"
	"io"
	"os"
)

// file appends to whatever file is at its path: once that is renamed or deleted, a new one is made.
// A line that a failed write left unfinished is begun again in the new file.
type file struct {
	path string
	open *os.File
	info os.FileInfo
	torn []byte // the start of a line, if a failed write stopped in the middle of it
	owed []byte // what must be written before the next lines, so that every line is whole
}

// OpenFile opens a file for [New] to append to. Only its user can read a new one.
func OpenFile(path string) (io.WriteCloser, error) {
	f := &file{path: path}
	return f, f.follow()
}

// follow makes sure that the open file is the one that is at the path now.
func (f *file) follow() error {
	info, err := os.Stat(f.path)
	if f.open != nil && err == nil && os.SameFile(info, f.info) {
		if len(f.torn) > 0 && info.Mode().IsRegular() && info.Size() == 0 { // it was rotated by truncation
			f.owed = f.torn
		}
		return nil
	}
	open, err := openToAppend(f.path)
	if err != nil {
		return err
	}
	info, err = open.Stat()
	if err != nil {
		return errors.Join(err, open.Close())
	}
	if f.open != nil {
		_ = f.open.Close()
	}
	f.open, f.info = open, info
	f.owed = f.torn
	if endsWithinALine(f.path, info) {
		f.owed = append([]byte("\n"), f.torn...)
	}
	return nil
}

func endsWithinALine(path string, info os.FileInfo) bool {
	if !info.Mode().IsRegular() || info.Size() == 0 {
		return false
	}
	open, err := os.Open(path) //nolint:gosec // the operator's own file
	if err != nil {
		return false
	}
	defer open.Close()
	var last [1]byte
	_, err = open.ReadAt(last[:], info.Size()-1)
	return err == nil && last[0] != '\n'
}

func (f *file) Write(lines []byte) (int, error) {
	if err := f.follow(); err != nil {
		return 0, err
	}
	if len(f.owed) > 0 {
		n, err := f.open.Write(f.owed)
		f.owed = f.owed[n:]
		if err != nil {
			return 0, err
		}
	}
	n, err := f.open.Write(lines)
	start := bytes.LastIndexByte(lines[:n], '\n') + 1
	if start > 0 {
		f.torn = nil
	}
	f.torn = append(f.torn, lines[start:n]...)
	return n, err
}

func (f *file) Close() error {
	if !f.info.Mode().IsRegular() {
		return f.open.Close()
	}
	return errors.Join(f.open.Sync(), f.open.Close())
}
