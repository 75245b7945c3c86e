// Package textfile reads text as editors and shells save it. [ReadFile] and [Text] are the way in for a
// file that a person writes. [Decode] alone is for text whose line endings matter, and [PEM] for certificates.
package textfile

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// ErrEncoding is wrapped by each error of [Decode].
var ErrEncoding = errors.New("save it as UTF-8")

// ReadFile returns a file's bytes, unless there are more than limit, which is a whole number of MiB.
func ReadFile(path string, limit int) ([]byte, error) {
	file, err := os.Open(path) //nolint:gosec // the user's own file
	if err != nil {
		return nil, err
	}
	defer file.Close()
	content, err := io.ReadAll(io.LimitReader(file, int64(limit)+1))
	if len(content) > limit {
		return nil, fmt.Errorf("%s is larger than the limit of %d MiB", path, limit>>20)
	}
	return content, err
}

var lineEndings = strings.NewReplacer("\r\n", "\n", "\r", "\n")

// Text is [Decode] for a file that a person writes. Every line ends in LF, and the NULs or the Ctrl+Z
// that some programs leave at the end are dropped.
func Text(content []byte) (string, error) {
	text, err := Decode(content)
	return lineEndings.Replace(strings.TrimRight(string(text), "\x00\x1a")), err
}

// Decode returns content as UTF-8 with no byte order mark. It reads UTF-8, and UTF-16 in either byte
// order. UTF-16 without a mark must begin with an ASCII character. Line endings stay as they are, no
// character is replaced, and an error quotes nothing of the content.
func Decode(content []byte) (text []byte, err error) {
	start := string(content[:min(len(content), 4)])
	switch {
	case start == "\xff\xfe\x00\x00", start == "\x00\x00\xfe\xff":
		return nil, fmt.Errorf("the text is UTF-32; %w", ErrEncoding)
	case len(start) < 2:
		text = content
	case start[:2] == "\xfe\xff", start[0] == 0:
		text, err = fromUTF16(content, binary.BigEndian)
	case start[:2] == "\xff\xfe", start[1] == 0:
		text, err = fromUTF16(content, binary.LittleEndian)
	default:
		text = content
	}
	if err != nil {
		return nil, err
	}
	line := 0
	for each := range bytes.Lines(text) {
		line++
		if !utf8.Valid(each) {
			return nil, fmt.Errorf("line %d is neither UTF-8 nor UTF-16; %w", line, ErrEncoding)
		}
	}
	return bytes.TrimLeft(text, "\ufeff"), nil
}

func fromUTF16(content []byte, order binary.ByteOrder) ([]byte, error) {
	text := make([]byte, 0, len(content)/2)
	for len(content) >= 2 {
		r, size := rune(order.Uint16(content)), 2
		if utf16.IsSurrogate(r) {
			if len(content) < 4 {
				break
			}
			r, size = utf16.DecodeRune(r, rune(order.Uint16(content[2:]))), 4
			if r == utf8.RuneError {
				break
			}
		}
		text = utf8.AppendRune(text, r)
		content = content[size:]
	}
	if len(content) > 0 {
		return nil, fmt.Errorf("line %d has half of a UTF-16 character; %w", 1+bytes.Count(text, []byte("\n")), ErrEncoding)
	}
	return text, nil
}

var fenced = regexp.MustCompile("(?s)^(\\s*)```\\w*(\r?\n.*\n)```\\s*$")

// Unfence drops the fences of a text that was pasted from Markdown. Each line keeps its number.
func Unfence(text string) string { return fenced.ReplaceAllString(text, "$1$2") }
