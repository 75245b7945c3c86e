package wire

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"reflect"
	"strings"
	"testing"
	"testing/iotest"
	"unicode/utf8"
)

var seeds = []string{
	`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"a","arguments":{"x":[1e3,-0.5,null]},` +
		`"_meta":{"ai.opencode/sessionID":"s"}}}`,
	"{ \"jsonrpc\" : \"2.0\",\r\n\"id\":\"\\u0031\",\"result\":{\"_meta\":null,\"a\":\"\\ud800\"}}",
	`{"jsonrpc":"2.0","id":null,"error":{"code":-1,"message":"m"}}`,
	`{"jsonrpc":"2.0","id":2,"result":[]}`,
	`{"jsonrpc":"2.0","method":"n","params":null}`,
	`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"n\u0061me":"escaped"}}`,
	`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"a","name":"b"}}`,
	`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"a","n\u0061me":"b"}}`,
	`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"a","NAME":"b"}}`,
	`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"a"},"paramſ":{"name":"b"}}`,
	`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"_meta":{"ai.opencode\/sessionID":"a","ai.opencode/sessionID":"b"}}}`,
	`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"_meta":{},"_Meta":{"ai.opencode/sessionID":"b"}}}`,
	`{"jsonrpc":"2.0","id":01,"method":"a"}`,
	`{"a":1,}`,
	`[1,]`,
	`"\x"`,
	`{} x`,
	"",
}

func decode(t *testing.T, data []byte, into any) {
	t.Helper()
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	if err := decoder.Decode(into); err != nil {
		t.Fatalf("encoding/json refuses %q: %v", data, err)
	}
}

// FuzzParse checks that a host which decodes a frame, as sent or as relayed, finds what the bridge
// routed it by: into a struct, which ignores the case of keys, and into a map, which does not.
func FuzzParse(f *testing.F) {
	for _, seed := range seeds {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, frame []byte) {
		m, err := Parse(frame)
		valid := json.Valid(frame) && utf8.Valid(frame)
		if Valid(frame) != json.Valid(frame) && len(frame) <= MaxDepth {
			t.Fatalf("Valid is wrong about %q", frame)
		}
		if bad, ok := errors.AsType[*BadFrame](err); ok {
			if valid && bad.Cause.Reason == "invalid_json" || bad.ID != nil && !json.Valid(bad.ID) {
				t.Fatalf("%q was refused as %+v", frame, bad)
			}
			return
		}
		if err != nil || !valid {
			t.Fatalf("%q gave %v", frame, err)
		}
		relayed := m.Encode()
		if bytes.ContainsAny(relayed, "\r\n") {
			t.Fatalf("%q has a line break", relayed)
		}
		for _, data := range [][]byte{frame, relayed} {
			var got struct {
				ID, Method json.RawMessage
				Params     struct {
					Name json.RawMessage
					Meta struct {
						Session json.RawMessage `json:"ai.opencode/sessionID"`
					} `json:"_meta"`
				}
			}
			decode(t, data, &got)
			same(t, got.ID, m.ID)
			if m.IsResponse() {
				continue
			}
			same(t, got.Method, String(m.Method))
			same(t, got.Params.Meta.Session, m.Meta.Get(MetaSession))
			if m.Method == MethodCallTool {
				same(t, got.Params.Name, m.Body.Get("name"))
			}
			var exact map[string]any
			decode(t, data, &exact)
			params, _ := exact["params"].(map[string]any)
			if name, _ := params["name"].(string); name != m.Body.Get("name").Text() {
				t.Fatalf("a map has the name %q in %q", name, data)
			}
		}
		var skim Skimmer
		_, _ = io.Copy(&skim, iotest.OneByteReader(bytes.NewReader(frame)))
		if found := skim.BadFrame(nil).ID; found != nil {
			same(t, json.RawMessage(found), m.ID)
		}
	})
}

func same(t *testing.T, theirs json.RawMessage, ours Raw) {
	t.Helper()
	var values [2]any
	for i, raw := range [][]byte{theirs, ours} {
		if raw != nil {
			decode(t, raw, &values[i])
		}
	}
	if !reflect.DeepEqual(values[0], values[1]) {
		t.Fatalf("encoding/json reads %s where we read %s", theirs, ours)
	}
}

func TestAmbiguousFramesAreRefusedAndEscapedKeysAreRead(t *testing.T) {
	for i, seed := range seeds {
		if _, err := Parse([]byte(seed)); (err == nil) != (i < 6) {
			t.Errorf("%s gave %v", seed, err)
		}
	}
	if m, _ := Parse([]byte(seeds[5])); m.Body.Get("name").Text() != "escaped" {
		t.Errorf("the name in %s was missed", seeds[5])
	}
}

func TestLimitsHoldJustOverAndNotJustUnder(t *testing.T) {
	frames := map[int]func(int) string{
		MaxDepth:       func(n int) string { return `"id":1,"result":` + strings.Repeat("[", n-1) + strings.Repeat("]", n-1) },
		MaxIDBytes - 2: func(n int) string { return `"result":{},"id":"` + strings.Repeat("x", n) + `"` },
		MaxKeys: func(n int) string {
			var o Object
			for i := range n {
				o = append(o, Member{Key: string(Int(int64(i))), Value: Null})
			}
			return `"id":1,"result":` + string(o.Raw())
		},
	}
	for limit, frame := range frames {
		for _, n := range []int{limit, limit + 1} {
			if _, err := Parse([]byte(`{"jsonrpc":"2.0",` + frame(n) + "}")); (err == nil) != (n == limit) {
				t.Errorf("%d against the limit %d gave %v", n, limit, err)
			}
		}
	}
}

func TestLineReaderSkipsALongLineAndKnowsWhoseItWas(t *testing.T) {
	long := `{"jsonrpc":"2.0","result":{"id":9,"text":"\"` + strings.Repeat("x", 100_000) + `"},"id":7}`
	lines := NewLines(strings.NewReader("\ufeffone\r\n"+long+"\ntwo"), 50_000)
	if line, err := lines.Next(); string(line) != "one" || err != nil {
		t.Fatalf("got %q, %v", line, err)
	}
	_, err := lines.Next()
	if bad, ok := errors.AsType[*BadFrame](err); !ok || string(bad.ID) != "7" || !bad.Response || bad.Cause.Reason != "too_large" {
		t.Fatalf("got %+v", err)
	}
	if line, err := lines.Next(); string(line) != "two" || !errors.Is(err, io.EOF) {
		t.Fatalf("got %q, %v", line, err)
	}
}
