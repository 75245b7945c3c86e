package terminal

import (
	"cmp"
	"fmt"
	"unicode"

	uv "github.com/charmbracelet/ultraviolet"
)

// keypad has the keys that the emulator knows only by another name.
var keypad = map[rune]rune{
	uv.KeyKpUp: uv.KeyUp, uv.KeyKpDown: uv.KeyDown, uv.KeyKpLeft: uv.KeyLeft, uv.KeyKpRight: uv.KeyRight,
	uv.KeyKpPgUp: uv.KeyPgUp, uv.KeyKpPgDown: uv.KeyPgDown, uv.KeyKpHome: uv.KeyHome, uv.KeyKpEnd: uv.KeyEnd,
	uv.KeyKpInsert: uv.KeyInsert, uv.KeyKpDelete: uv.KeyDelete, uv.KeyKpDivide: '/', uv.KeyKpSep: ',',
	uv.KeyFind: uv.KeyHome, uv.KeySelect: uv.KeyEnd,
}

// modified has xterm's sequences for keys with modifiers, which the emulator lacks.
var modified = map[rune]string{
	uv.KeyUp: "1;%dA", uv.KeyDown: "1;%dB", uv.KeyRight: "1;%dC", uv.KeyLeft: "1;%dD", uv.KeyHome: "1;%dH", uv.KeyEnd: "1;%dF",
	uv.KeyInsert: "2;%d~", uv.KeyDelete: "3;%d~", uv.KeyPgUp: "5;%d~", uv.KeyPgDown: "6;%d~",
	uv.KeyF1: "1;%dP", uv.KeyF2: "1;%dQ", uv.KeyF3: "1;%dR", uv.KeyF4: "1;%dS", uv.KeyF5: "15;%d~", uv.KeyF6: "17;%d~",
	uv.KeyF7: "18;%d~", uv.KeyF8: "19;%d~", uv.KeyF9: "20;%d~", uv.KeyF10: "21;%d~", uv.KeyF11: "23;%d~", uv.KeyF12: "24;%d~",
}

// press types a key as xterm would. The emulator matches a key and its modifiers exactly, and types
// nothing, a lone escape or U+FFFD for one that it does not know.
func (s *screen) press(key uv.Key) {
	s.mu.Lock()
	defer s.mu.Unlock()
	code, mod := cmp.Or(keypad[key.Code], key.Code), key.Mod&^(uv.ModCapsLock|uv.ModNumLock|uv.ModScrollLock)
	switch {
	case key.Text != "" && mod&uv.ModCtrl == 0:
		s.emulator.SendKey(uv.KeyPressEvent{Code: uv.KeyExtended, Text: key.Text, Mod: mod})
		return
	case code > uv.KeyF12, code == uv.KeyBegin, code == uv.KeyKpBegin, mod&^(uv.ModShift|uv.ModAlt|uv.ModCtrl) != 0:
		return
	case modified[code] != "" && mod != 0:
		s.emulator.SendText(fmt.Sprintf("\x1b["+modified[code], 1+mod)) // the bits are xterm's
		return
	case code == uv.KeyBackspace && mod&uv.ModCtrl != 0:
		code, mod = 'h', mod&^uv.ModShift
	case code == uv.KeyTab:
		mod &^= uv.ModCtrl
	case !unicode.IsPrint(code):
		mod &= uv.ModAlt
	case mod&uv.ModCtrl != 0:
		code, mod = cmp.Or(map[rune]rune{'/': '_', '-': '_'}[code], code), mod&^uv.ModShift
	case mod&uv.ModShift != 0:
		code, mod = cmp.Or(key.ShiftedCode, unicode.ToUpper(code)), mod&^uv.ModShift
	}
	s.emulator.SendKey(uv.KeyPressEvent{Code: code, Mod: mod})
}
