package mcphttp

import (
	"net/http"
	"strings"
	"testing"

	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

func FuzzAnyTextSurvivesAHeader(f *testing.F) {
	for _, seed := range []string{"plain", "", " padded ", "a\r\nX: y", "世界", "=?base64?literal?=", "=?base64?="} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		header, mirrors := http.Header{}, []Mirror{{"Mcp-Name", wire.String(text)}}
		Set(header, mirrors)
		if sent := header.Get("Mcp-Name"); !printable(sent) || strings.TrimSpace(sent) != sent || Check(header, mirrors) != nil {
			t.Fatalf("%q was sent as %q", text, sent)
		}
		if Check(header, []Mirror{{"Mcp-Name", wire.String(text + "x")}}) == nil {
			t.Fatalf("%q also passes for another value", text)
		}
	})
}

func TestHeaderAgreesOnlyWithTheSameValue(t *testing.T) {
	for value, c := range map[string]struct{ same, other []string }{
		`16`:               {[]string{"16", "16.0", "1.6e1", "=?base64?MTY=?="}, []string{"17", "0x1p4", "016", "1_6", `"16"`, ""}},
		`1e3`:              {[]string{"1000"}, []string{"1"}},
		`9007199254740993`: {[]string{"9007199254740993"}, []string{"9007199254740992"}},
		`true`:             {[]string{"true"}, []string{"True", "1"}},
		`"16"`:             {[]string{"16"}, []string{"16.0", "=?base64?MTY?="}},
		`"é"`:              {[]string{"=?base64?w6k=?="}, []string{"é"}},
		`null`:             {nil, []string{"null", ""}},
	} {
		for i, text := range append(c.same, c.other...) {
			if err := Check(http.Header{"Mcp-Param-N": {text}}, []Mirror{{"Mcp-Param-N", wire.Raw(value)}}); (err == nil) != (i < len(c.same)) {
				t.Errorf("%q for %s: %v", text, value, err)
			}
		}
	}
}
