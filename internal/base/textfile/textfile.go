// Package textfile reads text as editors and shells save it.
package textfile

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"regexp"
	"unicode/utf16"
	"unicode/utf8"
)

// ErrEncoding is wrapped by each error of [Decode].
var ErrEncoding = errors.New("save it as UTF-8")

// Decode returns content as UTF-8 with no byte order mark. It reads UTF-8, and UTF-16 in either byte
// order. UTF-16 without a mark must begin with an ASCII character. Line endings stay as they are, no
// character is replaced, and an error quotes nothing of the content.
func Decode(content []byte) (text []byte, err error) {
	switch start := string(content[:min(len(content), 4)]); {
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
		if line++; !utf8.Valid(each) {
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
			if r, size = utf16.DecodeRune(r, rune(order.Uint16(content[2:]))), 4; r == utf8.RuneError {
				break
			}
		}
		text, content = utf8.AppendRune(text, r), content[size:]
	}
	if len(content) > 0 {
		return nil, fmt.Errorf("line %d has half of a UTF-16 character; %w", 1+bytes.Count(text, []byte("\n")), ErrEncoding)
	}
	return text, nil
}

var fenced = regexp.MustCompile("(?s)^(\\s*)```\\w*(\r?\n.*\n)```\\s*$")

// Unfence drops the fences of a text that was pasted from Markdown. Each line keeps its number.
func Unfence(text string) string { return fenced.ReplaceAllString(text, "$1$2") }
