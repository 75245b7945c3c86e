package wire

import (
	"bufio"
	"bytes"
	"errors"
	"io"
)

// Lines reads the lines of a stdio stream or an event stream.
type Lines struct {
	r     *bufio.Reader
	limit int
}

// NewLines returns a reader of lines of up to limit bytes.
func NewLines(r io.Reader, limit int) *Lines { return &Lines{bufio.NewReaderSize(r, 16<<10), limit} }

// Next returns a line less its ending, which is LF or CRLF, and less a byte order mark. A line
// past the limit is skipped, and reported as a [*BadFrame]. What follows the last line break is
// returned with the reader's error.
func (l *Lines) Next() ([]byte, error) {
	var line []byte
	var skim *Skimmer
	for {
		part, err := l.r.ReadSlice('\n')
		if skim == nil && len(line)+len(part) > l.limit+len("\r\n") {
			skim = &Skimmer{}
			_, _ = skim.Write(line)
			line = nil
		}
		if skim != nil {
			_, _ = skim.Write(part)
		} else {
			line = append(line, part...)
		}
		switch {
		case errors.Is(err, bufio.ErrBufferFull):
		case skim != nil && err == nil:
			return nil, skim.BadFrame(TooLarge(l.limit))
		default:
			line = bytes.TrimSuffix(bytes.TrimSuffix(line, []byte("\n")), []byte("\r"))
			return bytes.TrimPrefix(line, []byte("\ufeff")), err
		}
	}
}
