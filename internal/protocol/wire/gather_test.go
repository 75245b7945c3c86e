package wire

import (
	"errors"
	"io"
	"strings"
	"testing"
	"testing/iotest"
)

func TestAFrameIsKeptUpToItsLimitWhereverItsPartsEnd(t *testing.T) {
	const empty = `{"jsonrpc":"2.0","result":{"text":""},"id":7}`
	for _, size := range []int{len(empty), chunkSize - 1, chunkSize, chunkSize + 1, 3 * chunkSize} {
		frame := strings.Replace(empty, `""`, `"`+strings.Repeat("x", size-len(empty))+`"`, 1)
		if got, err := ReadFrame(iotest.DataErrReader(strings.NewReader(frame)), size); err != nil || string(got) != frame {
			t.Fatalf("%d bytes gave %d and %v", size, len(got), err)
		}
		_, err := ReadFrame(iotest.HalfReader(strings.NewReader(frame)), size-1)
		if bad, ok := errors.AsType[*BadFrame](err); !ok || bad.Cause.Reason != "too_large" || string(bad.ID) != "7" {
			t.Fatalf("%d bytes past the limit gave %v", size, err)
		}
		cut := io.MultiReader(strings.NewReader(frame), iotest.ErrReader(io.ErrUnexpectedEOF))
		if _, err := ReadFrame(cut, size); !errors.Is(err, io.ErrUnexpectedEOF) {
			t.Fatalf("%d bytes and a cut gave %v", size, err)
		}
	}
}
