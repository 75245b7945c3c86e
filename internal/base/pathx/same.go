// Package pathx compares the paths of files.
package pathx

import (
	"os"
	"path/filepath"
)

// Same reports whether two paths lead to one file or directory, through links or in another case.
// Paths that are spelled alike are the same even if nothing is there.
func Same(a, b string) bool {
	if filepath.Clean(filepath.FromSlash(a)) == filepath.Clean(filepath.FromSlash(b)) {
		return true
	}
	first, err := os.Stat(a)
	if err != nil {
		return false
	}
	second, err := os.Stat(b)
	return err == nil && os.SameFile(first, second)
}
