package testkit

import (
	"bytes"
	"encoding/json"
	"reflect"
	"strings"
	"testing"

	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// Check fails the test on an error.
func Check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Equal fails the test unless got and want are deeply equal.
func Equal[T any](t testing.TB, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("got %+v, want %+v", got, want)
	}
}

// Contains fails the test unless text has each part.
func Contains(t testing.TB, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Fatalf("%q is not in %.2000q", part, text)
		}
	}
}

// JSON fails the test unless got is the value want, with the same digits, in any order of keys.
func JSON(t testing.TB, got []byte, want string) {
	t.Helper()
	var values [2]any
	for i, text := range [][]byte{got, []byte(want)} {
		decoder := json.NewDecoder(bytes.NewReader(text))
		decoder.UseNumber()
		if err := decoder.Decode(&values[i]); err != nil {
			t.Fatalf("got %.2000q, want %s: %v", got, want, err)
		}
	}
	if !reflect.DeepEqual(values[0], values[1]) {
		t.Fatalf("got %.2000s, want %.2000s", got, want)
	}
}

// Failed fails the test unless m is an error of the bridge's with this reason and this word for
// whether the request ran, and has each part in its message.
func Failed(t testing.TB, m *wire.Message, reason, ran string, parts ...string) {
	t.Helper()
	if m.Error.Get("data", "reason").Text() != reason || m.Error.Get("data", "ran").Text() != ran {
		t.Fatalf("got %.1000s, want the error %s with ran=%s", m.Encode(), reason, ran)
	}
	Contains(t, m.Error.Get("message").Text(), parts...)
}

// Texts returns the string at path in each item of a list.
func Texts(list wire.Raw, path ...string) []string {
	texts := []string{}
	for _, item := range list.Items() {
		if len(path) > 0 {
			item = item.Get(path...)
		}
		texts = append(texts, item.Text())
	}
	return texts
}
