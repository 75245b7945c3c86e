package terminal

import (
	"io"
	"testing"

	uv "github.com/charmbracelet/ultraviolet"

	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

// typed returns what a program that has printed output reads when the user acts.
func typed(output string, act func(*Terminal)) string {
	s := newScreen(20, 2)
	s.write([]byte(output))
	go func() {
		act(&Terminal{screen: s})
		_ = s.emulator.InputPipe().(io.Closer).Close()
	}()
	input, _ := io.ReadAll(s.emulator)
	return string(input)
}

func TestProgramGetsEachKeyAsFromXterm(t *testing.T) {
	keys := map[string]string{ // as a terminal with Kitty's protocol reports them
		"\x1b[13;2u": "\r", "\x1b[13;5u": "\r", "\x1b[127;2u": "\x7f", "\x1b[127;5u": "\b", "\x1b[32;2u": " ", "\x1b[27u": "\x1b",
		"\x1b[99;5u": "\x03", "\x1b[99;69u": "\x03", "\x1b[99;6u": "\x03", "\x1b[47;5u": "\x1f", "\x1b[99;9u": "", "\x1b[98;4u": "\x1bB",
		"\x1b[57417u": "\x1b[D", "\x1b[57410u": "/", "\x1b[57414u": "\r", "\x1b[57427u": "", "\x1b[57376u": "", "\x1b[57376;3u": "",
	}
	for _, same := range []string{
		"a", "A", "é", " ", "\r", "\t", "\x7f", "\x00", "\x03", "\x1f", "\x1bb", "\x1bB", "\x1b<", "\x1b\x7f", "\x1b\x02", "\x1b[Z",
		"\x1b[A", "\x1b[1;5D", "\x1b[1;3C", "\x1b[1;2H", "\x1b[3~", "\x1b[3;5~", "\x1bOP", "\x1b[15;2~",
	} {
		keys[same] = same
	}
	for sent, want := range keys {
		_, event := new(uv.EventDecoder).Decode([]byte(sent))
		if got := typed("", func(term *Terminal) { term.Press(uv.Key(event.(uv.KeyPressEvent))) }); got != want {
			t.Errorf("%q is typed as %q, want %q", sent, got, want)
		}
	}
}

func TestPasteIsBracketedForAProgramThatAsks(t *testing.T) {
	paste := func(term *Terminal) { term.Paste("a\rb") }
	testkit.Equal(t, typed("", paste), "a\rb")
	testkit.Equal(t, typed("\x1b[?2004h", paste), "\x1b[200~a\rb\x1b[201~")
}
