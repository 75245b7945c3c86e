package textfile_test

import (
	"encoding/binary"
	"errors"
	"strings"
	"testing"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/mcpbridge/mcpbridge/internal/base/textfile"
)

func asUTF16(order binary.AppendByteOrder, text string) (content []byte) {
	for _, unit := range utf16.Encode([]rune(text)) {
		content = order.AppendUint16(content, unit)
	}
	return content
}

func FuzzDecode(f *testing.F) {
	for _, seed := range []string{"", "a", "name: é 😀\r\n", "\xff\xfe\x00\xd8", "\ufffd"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, input string) {
		if text, err := textfile.Decode([]byte(input)); err == nil && !utf8.Valid(text) || err != nil && !errors.Is(err, textfile.ErrEncoding) {
			t.Fatalf("got %q, %v", text, err)
		}
		want := "# " + strings.ToValidUTF8(input, "?")
		for _, marked := range []string{want, "\ufeff" + want, "\ufeff\ufeff" + want} {
			for _, content := range [][]byte{[]byte(marked), asUTF16(binary.LittleEndian, marked), asUTF16(binary.BigEndian, marked)} {
				if text, err := textfile.Decode(content); err != nil || string(text) != want {
					t.Fatalf("%q gave %q, %v", content, text, err)
				}
			}
		}
	})
}

func TestOtherEncodingsAreRefusedByName(t *testing.T) {
	for content, want := range map[string]string{
		"a\ncaf\xe9":                    "line 2 is neither",
		"\xff\xfea\x00\n\x00b":          "line 2 has half",
		"\xfe\xff\xd8\x3d\x00a":         "line 1 has half",
		"\xff\xfe\x00\x00a\x00\x00\x00": "UTF-32",
	} {
		if _, err := textfile.Decode([]byte(content)); !errors.Is(err, textfile.ErrEncoding) || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gave %v, want %q", content, err, want)
		}
	}
}
