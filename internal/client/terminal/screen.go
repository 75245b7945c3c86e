package terminal

import (
	"bytes"
	"strings"
	"sync"
	"sync/atomic"
	"unicode"

	uv "github.com/charmbracelet/ultraviolet"
	"github.com/charmbracelet/x/ansi"
	"github.com/charmbracelet/x/vt"
)

const (
	// MaxScrollback is how many lines above the screen are kept.
	MaxScrollback = 2000
	// maxLine bounds a kept line, which only a pile of combining marks can reach.
	maxLine = 1024
	// piece is how much is emulated at a time. It bounds a cell, and the wait for the lock.
	piece = 512
)

// screen is a terminal emulator whose memory and time are bounded whatever it is fed.
type screen struct {
	abandoned atomic.Bool // nobody will look again, so output need not be emulated

	mu       sync.Mutex
	emulator *vt.Emulator
	history  []string  // as text: the emulator's own lines take over 100 bytes for each character
	scrolled int       // lines that have left the screen, including those no longer kept
	primary  []uv.Line // the primary screen, put aside while the alternate screen shows; otherwise nil
}

// newScreen returns a screen. Its emulator must be read, since it writes the keys and its answers to a pipe.
func newScreen(cols, rows int) *screen {
	e := vt.NewEmulator(cols, rows)
	e.SetScrollbackSize(piece)
	s := &screen{emulator: e}
	// Titles (0 to 2) and the directory (7) would only take memory, and a link (8) would reach the user's terminal.
	for _, command := range []int{0, 1, 2, 7, 8} {
		e.RegisterOscHandler(command, func([]byte) bool { return true })
	}
	// The library does not check counts, margins or the numbers of modes.
	for finals, most := range map[string]int{"bIZX@Ps": cols, "STLMr": rows, "hl": 9999} {
		for _, final := range []byte(finals) {
			e.RegisterCsiHandler(int(final), clamp(most))
			e.RegisterCsiHandler(ansi.Command('?', 0, final), clamp(9999))
		}
	}
	s.handleAlternateScreen()
	return s
}

// clamp returns a handler that lowers the parameters of a sequence to at most a limit.
func clamp(most int) vt.CsiHandler {
	return func(params ansi.Params) bool {
		for i, param := range params {
			if param.Param(0) > most {
				params[i] = ansi.Param(most)
			}
		}
		return false // the library's handler goes on with these
	}
}

// write emulates output. It skips plain text that what follows it would push out of the
// scrollback, since the emulator is far slower than a program can print.
func (s *screen) write(output []byte) {
	for len(output) > 0 && !s.abandoned.Load() {
		n := pieceEnd(output)
		s.feed(output[:n]) // never skipped, since it may end a sequence that the last write began
		output = output[n:]
		plain := plainPrefix(output)
		text := output[s.unseen(output[:plain]):plain]
		for len(text) > 0 {
			n = pieceEnd(text)
			s.feed(text[:n])
			text = text[n:]
		}
		output = output[plain:]
	}
}

// pieceEnd cuts before an ASCII character if it can, so that a letter keeps its accents.
func pieceEnd(output []byte) int {
	if len(output) <= piece {
		return len(output)
	}
	for n := piece; n > piece/2; n-- {
		if output[n] < 0x80 {
			return n
		}
	}
	return piece
}

// plainPrefix returns the length of what does no more than print, colour and erase within a line.
func plainPrefix(output []byte) int {
	for i := 0; i < len(output); i++ {
		switch output[i] {
		case ansi.BEL, ansi.SO, ansi.SI:
			return i
		case ansi.ESC:
			params, isCSI := bytes.CutPrefix(output[i+1:], []byte("["))
			if rest := bytes.TrimLeft(params, "0123456789;:"); !isCSI || len(rest) == 0 || rest[0] != 'm' && rest[0] != 'K' {
				return i
			}
		}
	}
	return len(output)
}

// unseen returns how much of a plain text is followed by enough to fill screen and scrollback.
func (s *screen) unseen(text []byte) int {
	rows, fullRow := MaxScrollback+s.emulator.Height()+1, 4*s.emulator.Width() // the size never changes
	for i, run := len(text)-1, 0; i > 0; i-- {
		run++
		if text[i] == '\n' || run > fullRow {
			rows--
			run = 0
			if rows == 0 {
				return i
			}
		} else if text[i] < ' ' {
			run = 0
		}
	}
	return 0
}

func (s *screen) feed(output []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	defer func() {
		if recover() != nil { // a fault of the library's must not end the other terminals
			_, _ = s.emulator.WriteString("\x18" + ansi.ResetInitialState)
		}
	}()
	_, _ = s.emulator.Write(output) // it fails only once closed
	s.takeScrollbackLocked()
}

// takeScrollbackLocked moves the lines that have left the screen into the history. Those of the alternate screen are dropped.
func (s *screen) takeScrollbackLocked() {
	if s.primary == nil {
		for _, line := range s.emulator.Scrollback().Lines() {
			s.history = append(s.history, lineText(line))
			s.scrolled++
		}
	}
	clear(s.emulator.Scrollback().Lines())
	s.emulator.ClearScrollback()
	s.history = s.history[max(0, len(s.history)-MaxScrollback):]
}

func unsafeRune(r rune) bool { return unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r) }

func lineText(line uv.Line) string {
	text := strings.Map(func(r rune) rune {
		if unsafeRune(r) {
			return -1
		}
		return r
	}, line.String())
	if len(text) > maxLine {
		text = strings.Clone(strings.ToValidUTF8(text[:maxLine], ""))
	}
	return strings.TrimRight(text, " ")
}

// rowLocked copies a line of the screen, less what a real terminal might act on.
func (s *screen) rowLocked(y int) uv.Line {
	line := make(uv.Line, s.emulator.Width())
	for x := range line {
		line[x] = *s.emulator.CellAt(x, y)
		if cell := &line[x]; !cell.IsZero() && (cell.Width == 0 || strings.ContainsFunc(cell.Content, unsafeRune)) {
			cell.Content, cell.Width = " ", 1
		}
	}
	return line
}

// text returns the screen, after at most so many lines from above it.
func (s *screen) text(scrollback int) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	var out strings.Builder
	for _, line := range s.history[max(0, len(s.history)-scrollback):] {
		out.WriteString(line + "\n")
	}
	for y := range s.emulator.Height() {
		out.WriteString(lineText(s.rowLocked(y)) + "\n")
	}
	return strings.TrimRight(out.String(), "\n")
}

func (s *screen) scrolledLines() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.scrolled
}

// Picture is a screen as a person sees it. The only sequences in it are colours of our own writing.
type Picture struct {
	Rows   []string
	X, Y   int // of the cursor
	Cursor bool
}

// picture shows the screen scrolled up by so many lines.
func (s *screen) picture(up int) Picture {
	s.mu.Lock()
	defer s.mu.Unlock()
	at := s.emulator.CursorPosition()
	p := Picture{X: at.X, Y: at.Y, Cursor: up == 0 && !s.emulator.CursorHidden()}
	for i := range s.emulator.Height() {
		if y := i - min(up, len(s.history)); y < 0 {
			p.Rows = append(p.Rows, s.history[len(s.history)+y])
		} else {
			p.Rows = append(p.Rows, s.rowLocked(y).Render())
		}
	}
	return p
}
