package wire

import (
	"bytes"
	"unicode/utf8"
)

// RepairUTF8 returns a foreign server's frame with U+FFFD in the place of bytes that are not UTF-8,
// as other MCP clients read it. A good frame is not copied.
func RepairUTF8(frame []byte) []byte {
	if utf8.Valid(frame) {
		return frame
	}
	return bytes.ToValidUTF8(frame, []byte("\ufffd"))
}
