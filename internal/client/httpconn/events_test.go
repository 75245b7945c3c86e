package httpconn

import (
	"io"
	"reflect"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

func collect(r io.Reader) (events []string, at position) {
	readEvents(r, 40, &at, func(data []byte, bad *wire.BadFrame) bool {
		if bad != nil {
			data = []byte(bad.Cause.Reason)
		}
		events = append(events, string(data))
		return true
	})
	return events, at
}

var sample = "\ufeff: hello\n\nid: 1\nretry: 20\ndata: \n\ndata:a\r\ndata:  b\r\n\r\nevent: other\ndata: c\n\n" +
	"data: " + strings.Repeat("x", 60) + "\n\nevent: message\nid: 2\ndata: d\n\nid: 3\ndata: unfinished\n"

func TestEventsAreReadAsServersWriteThem(t *testing.T) {
	events, at := collect(strings.NewReader(sample))
	if want := []string{"a\n b", "too_large", "d"}; !reflect.DeepEqual(events, want) || at.lastID != "2" || at.retry != 20*time.Millisecond {
		t.Fatalf("got %q at %+v", events, at)
	}
}

func FuzzEventsAreBoundedAndTheSameInAnyPieces(f *testing.F) {
	f.Add(sample)
	f.Fuzz(func(t *testing.T, stream string) {
		whole, at := collect(strings.NewReader(stream))
		pieces, at2 := collect(iotest.OneByteReader(strings.NewReader(stream)))
		if !reflect.DeepEqual(whole, pieces) || !reflect.DeepEqual(at, at2) || strings.ContainsAny(at.lastID, "\r\n\x00") {
			t.Fatalf("%q at %+v, but in pieces %q at %+v", whole, at, pieces, at2)
		}
		for _, event := range whole {
			if len(event) > 40 {
				t.Fatalf("%q is past the limit", event)
			}
		}
	})
}
