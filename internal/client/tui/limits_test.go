package tui

import (
	"fmt"
	"strings"
	"testing"

	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

func TestLimitOfLogLines(t *testing.T) {
	f := NewFeed()
	for n := 1; n <= 501; n++ {
		fmt.Fprintln(f, n)
		lines := f.log()
		testkit.Equal(t, []any{len(lines), strings.Fields(lines[0])[1]}, []any{min(n, 500), fmt.Sprint(max(1, n-499))})
	}
}
