package terminal

import (
	"fmt"
	"io"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func testScreen(t testing.TB, rows int) *screen {
	s, done := newScreen(20, rows), make(chan struct{})
	go func() {
		defer close(done)
		_, _ = io.Copy(io.Discard, s.emulator)
	}()
	t.Cleanup(func() {
		_ = s.emulator.InputPipe().(io.Closer).Close()
		<-done
	})
	return s
}

func TestScreenIsWhatAPersonWouldSee(t *testing.T) {
	s := testScreen(t, 3)
	s.write([]byte("one\r\ntwo\r\n10%\r100%\r\n\x1b[31mcafe\u0301 日本\x1b[m"))
	testkit.Equal(t, s.text(0), "two\n100%\ncafe\u0301 日本")
	s.write([]byte("\x1b[?1049h\x1b[2;3Hfull\r\n\n\x1b[?1049l"))
	testkit.Equal(t, s.text(9), "one\ntwo\n100%\ncafe\u0301 日本")
	testkit.Equal(t, s.picture(1).Rows[0], "one")
}

func TestAlternateScreenKeepsNoScrollbackAndGivesThePrimaryBack(t *testing.T) {
	for _, leave := range []string{"\x1b[?1049l", "\x1b[?25;1049l"} {
		s := testScreen(t, 2)
		s.write([]byte("zero\r\none\r\n\x1b[31m日本\x1b[m\x1b[?1049h"))
		testkit.Equal(t, s.text(9), "zero")
		s.write([]byte("\x1b[H1\r\n2\r\n3\r\n4444444"))
		testkit.Equal(t, s.text(9), "zero\n3\n4444444")
		testkit.Equal(t, s.emulator.IsAltScreen(), false) // the library's would hold the lines that scrolled off
		s.write([]byte(leave + "!"))
		testkit.Equal(t, s.text(9), "zero\none\n日本!")
		testkit.Contains(t, s.picture(0).Rows[1], "\x1b[31m日本")
	}
	s := testScreen(t, 2)
	s.write([]byte("\x1b[?1047hfull\x1bc1\r\n2\r\n3"))
	testkit.Equal(t, s.text(9), "1\n2\n3")
}

func TestSkippingAFloodChangesNothingThatCanBeRead(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var flood strings.Builder
	for i := range 3 * MaxScrollback {
		fmt.Fprintf(&flood, []string{"%d\r\n", "\x1b[1;32m%d\x1b[0m\x1b[K\r\n", "old\rnew %d é\r\n", "%030d\r\n"}[random.IntN(4)], i)
	}
	fast, slow := testScreen(t, 2), testScreen(t, 2)
	fast.write([]byte(flood.String()))
	for part := range slices.Chunk([]byte(flood.String()), 100) {
		slow.feed(part)
	}
	testkit.Equal(t, fast.text(MaxScrollback), slow.text(MaxScrollback))
	testkit.Equal(t, fast.scrolled < slow.scrolled/2, true)
	testkit.Equal(t, len(fast.history), MaxScrollback)
}

func FuzzScreenPassesOnNoSequence(f *testing.F) {
	for _, seed := range []string{
		"\x1b]52;c;aGk=\x07\x1b]0;title\x07",
		"\x1b]8;;https://a.example\x1b\\link",
		"\u009b2J\u009d0;x\u009c\u202eabc",
		"\x1bP$q\"p\x1b\\\x1b[6n\x1b[c",
		"x\x1b[2147483646b\x1b[2147483646I",
		"\x1b[1;999r\x1b[999B\n\n\x1b[9L",
		"\x1b[?69h\x1b[1;999s\x1b[9@\x1b[9P\n\n\n\n",
		"a" + strings.Repeat("\u0301", 2000),
	} {
		f.Add([]byte(seed))
	}
	colours := regexp.MustCompile(`\x1b\[[0-9;:]*m`)
	f.Fuzz(func(t *testing.T, output []byte) {
		s := testScreen(t, 3)
		s.write(output)
		rows := slices.Concat(s.picture(0).Rows, s.picture(2).Rows)
		for i := range rows {
			rows[i] = colours.ReplaceAllString(rows[i], "")
		}
		for _, row := range append(rows, strings.Split(s.text(MaxScrollback), "\n")...) {
			if strings.ContainsFunc(row, unsafeRune) || len(row) > 20*piece {
				t.Fatalf("%q", row)
			}
		}
	})
}
