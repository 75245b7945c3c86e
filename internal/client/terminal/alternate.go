package terminal

import (
	uv "github.com/charmbracelet/ultraviolet"
	"github.com/charmbracelet/x/ansi"
)

// handleAlternateScreen takes over the alternate screen, which full-screen programs use. The library's own keeps
// 10,000 lines of scrollback that can be neither read nor limited, and that may take hundreds of megabytes.
// So the emulator stays on its primary screen, whose cells are put aside and put back.
//
// The handlers run inside the emulator's Write, with screen.mu held.
func (s *screen) handleAlternateScreen() {
	s.emulator.RegisterCsiHandler(ansi.Command('?', 0, 'h'), onAlternateMode(s.enterAlternateLocked))
	s.emulator.RegisterCsiHandler(ansi.Command('?', 0, 'l'), onAlternateMode(s.leaveAlternateLocked))
	s.emulator.RegisterEscHandler('c', func() bool { // a full reset
		s.leaveAlternateLocked()
		return false
	})
}

// onAlternateMode returns a handler that calls act for the modes of the alternate screen, and leaves all
// other modes, and the saving of the cursor, to the library.
func onAlternateMode(act func()) func(ansi.Params) bool {
	return func(params ansi.Params) bool {
		for i, param := range params {
			switch ansi.DECMode(param.Param(0)) {
			case ansi.ModeAltScreenSaveCursor:
				act()
				params[i] = ansi.Param(ansi.ModeSaveCursor)
			case ansi.ModeAltScreen:
				act()
				params[i] = 0 // no mode has this number
			}
		}
		return false
	}
}

func (s *screen) enterAlternateLocked() {
	if s.primary != nil {
		return
	}
	s.takeScrollbackLocked()
	for y := range s.emulator.Height() {
		s.primary = append(s.primary, s.rowLocked(y))
		for x := range s.emulator.Width() {
			s.emulator.SetCell(x, y, &uv.EmptyCell)
		}
	}
}

func (s *screen) leaveAlternateLocked() {
	s.takeScrollbackLocked()
	for y, line := range s.primary {
		for x, cell := range line {
			if !cell.IsZero() { // a zero cell is the second half of a wide character, which has set it already
				s.emulator.SetCell(x, y, &cell)
			}
		}
	}
	s.primary = nil
}
