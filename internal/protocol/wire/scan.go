package wire

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math/bits"
)

// MaxDepth is how deep objects and arrays may nest in a message. It is below the limit of the
// official SDKs, some of which drop the connection on a deeper one.
const MaxDepth = 500

var errTooDeep = errors.New("nested too deep")

// scanner checks JSON syntax and finds where values end, without decoding them.
type scanner struct {
	data  []byte
	pos   int
	depth int
}

// Valid reports whether data is one JSON value, nested no deeper than [MaxDepth].
func Valid(data []byte) bool {
	s := scanner{data: data}
	return s.skip() == nil && s.end() == nil
}

func (s *scanner) unexpected() error {
	if s.pos >= len(s.data) {
		return errors.New("unexpected end")
	}
	return fmt.Errorf("unexpected character at byte %d", s.pos)
}

// peek skips white space and returns the next byte, or 0 at the end.
func (s *scanner) peek() byte {
	for ; s.pos < len(s.data); s.pos++ {
		if c := s.data[s.pos]; c != ' ' && c != '\n' && c != '\r' && c != '\t' {
			return c
		}
	}
	return 0
}

func (s *scanner) end() error {
	s.peek()
	if s.pos < len(s.data) {
		return s.unexpected()
	}
	return nil
}

// raw consumes one value and returns its bytes.
func (s *scanner) raw() (Raw, error) {
	s.peek()
	start := s.pos
	err := s.skip()
	return s.data[start:s.pos:s.pos], err
}

func (s *scanner) skip() error {
	switch s.peek() {
	case '{':
		return s.object(func(Raw) error { return s.skip() })
	case '[':
		return s.sequence('[', ']', s.skip)
	case '"':
		return s.string()
	case 't':
		return s.word("true")
	case 'f':
		return s.word("false")
	case 'n':
		return s.word("null")
	}
	return s.number()
}

// object calls member with each quoted key; member must consume the value.
func (s *scanner) object(member func(key Raw) error) error {
	return s.sequence('{', '}', func() error {
		if s.peek() != '"' {
			return s.unexpected()
		}
		key, err := s.raw()
		if err != nil {
			return err
		}
		if s.peek() != ':' {
			return s.unexpected()
		}
		s.pos++
		return member(key)
	})
}

func (s *scanner) sequence(opening, closing byte, item func() error) error {
	if s.peek() != opening {
		return s.unexpected()
	}
	s.depth++
	if s.depth > MaxDepth {
		return errTooDeep
	}
	s.pos++
	for first := true; s.peek() != closing; first = false {
		if !first && !s.accept(',') {
			return s.unexpected()
		}
		if err := item(); err != nil {
			return err
		}
	}
	s.pos++
	s.depth--
	return nil
}

func (s *scanner) string() error {
	s.pos++
	for {
		s.pos += plainPrefix(s.data[s.pos:])
		switch {
		case s.accept('"'):
			return nil
		case !s.accept('\\') || !s.escape():
			return s.unexpected()
		}
	}
}

// plainPrefix counts the bytes before the first quote, backslash or control character. Most of a
// large message is inside strings, so it looks at eight bytes at a time.
func plainPrefix(b []byte) int {
	const ones, highs = 0x0101010101010101, 0x8080808080808080
	n := 0
	for ; n+8 <= len(b); n += 8 {
		w := binary.LittleEndian.Uint64(b[n:])
		if found := ((w - ones*' ') | ((w ^ ones*'"') - ones) | ((w ^ ones*'\\') - ones)) &^ w & highs; found != 0 {
			return n + bits.TrailingZeros64(found)/8 // a borrow can mark only later bytes wrongly
		}
	}
	for n < len(b) && b[n] >= ' ' && b[n] != '"' && b[n] != '\\' {
		n++
	}
	return n
}

func (s *scanner) escape() bool {
	if s.pos >= len(s.data) {
		return false
	}
	switch s.data[s.pos] {
	case '"', '\\', '/', 'b', 'f', 'n', 'r', 't':
		s.pos++
		return true
	case 'u':
		s.pos++
		for range 4 {
			if !s.acceptRange('0', '9') && !s.acceptRange('a', 'f') && !s.acceptRange('A', 'F') {
				return false
			}
		}
		return true
	}
	return false
}

func (s *scanner) number() error {
	s.accept('-')
	if !s.accept('0') && !s.digits() {
		return s.unexpected()
	}
	if s.accept('.') && !s.digits() {
		return s.unexpected()
	}
	if s.accept('e') || s.accept('E') {
		_ = s.accept('+') || s.accept('-')
		if !s.digits() {
			return s.unexpected()
		}
	}
	return nil
}

func (s *scanner) digits() bool {
	found := false
	for s.acceptRange('0', '9') {
		found = true
	}
	return found
}

func (s *scanner) word(w string) error {
	for i := range len(w) {
		if !s.accept(w[i]) {
			return s.unexpected()
		}
	}
	return nil
}

func (s *scanner) accept(c byte) bool { return s.acceptRange(c, c) }

func (s *scanner) acceptRange(low, high byte) bool {
	if s.pos < len(s.data) && s.data[s.pos] >= low && s.data[s.pos] <= high {
		s.pos++
		return true
	}
	return false
}
