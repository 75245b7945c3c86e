package textfile

import (
	"bytes"
	"regexp"
)

var boundary = regexp.MustCompile(`-----(BEGIN|END) [A-Z0-9 ]+-----`)

// PEM returns content in a form of which [encoding/pem] reads every block, even if it was indented,
// or joined from files with no last line break or of several encodings. Blocks are ASCII, so that
// dropping NULs is all the decoding that they need.
func PEM(content []byte) []byte {
	return boundary.ReplaceAll(bytes.ReplaceAll(content, []byte{0}, nil), []byte("\n$0\n"))
}
