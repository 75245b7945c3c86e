package audit

import (
	"errors"
	"io/fs"
	"os"

	"golang.org/x/sys/windows"

	"github.com/mcpbridge/mcpbridge/internal/base/datadir"
)

// openToAppend opens a file so that others may rename or delete it meanwhile. With [os.OpenFile],
// Windows would refuse both, and the file could not be rotated.
func openToAppend(path string) (*os.File, error) {
	name, err := windows.UTF16PtrFromString(path)
	if err != nil {
		return nil, err
	}
	_, statErr := os.Stat(path)
	const (
		// Without FILE_WRITE_DATA, every write goes to the end.
		access = windows.FILE_GENERIC_WRITE&^windows.FILE_WRITE_DATA | windows.FILE_READ_ATTRIBUTES
		share  = windows.FILE_SHARE_READ | windows.FILE_SHARE_WRITE | windows.FILE_SHARE_DELETE
	)
	handle, err := windows.CreateFile(name, access, share, nil, windows.OPEN_ALWAYS, windows.FILE_ATTRIBUTE_NORMAL, 0)
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: path, Err: err}
	}
	open := os.NewFile(uintptr(handle), path)
	if errors.Is(statErr, fs.ErrNotExist) {
		if err := datadir.Restrict(path); err != nil {
			return nil, errors.Join(err, open.Close())
		}
	}
	return open, nil
}
