package audit

import (
	"bytes"
	"errors"
	"io"
	"os"
)

// file follows its path: once it is renamed or deleted, a new one is made.
type file struct {
	path string
	open *os.File
	info os.FileInfo
	torn []byte // the part of the last line that a failed write got as far as
	owed []byte // what must come before the next write
}

// OpenFile opens a file for [New] to append to. A new one has mode 0600.
func OpenFile(path string) (io.WriteCloser, error) {
	f := &file{path: path}
	return f, f.follow()
}

func (f *file) follow() error {
	info, err := os.Stat(f.path)
	if f.open != nil && err == nil && os.SameFile(info, f.info) {
		if len(f.torn) > 0 && info.Mode().IsRegular() && info.Size() == 0 { // it was rotated by truncation
			f.owed = f.torn
		}
		return nil
	}
	open, err := os.OpenFile(f.path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	if info, err = open.Stat(); err != nil {
		return errors.Join(err, open.Close())
	}
	if f.open != nil {
		_ = f.open.Close()
	}
	if f.open, f.info, f.owed = open, info, f.torn; endsWithinALine(f.path, info) {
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
		if f.owed = f.owed[n:]; err != nil {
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
