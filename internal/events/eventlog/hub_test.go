package eventlog

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/mcpbridge/mcpbridge/internal/core/store"
)

func TestLimitOfUpstreamSubscriptions(t *testing.T) {
	h, running := &Hub{byKey: map[store.Key]*source{}}, &source{}
	for n := 1; n <= 10_001; n++ {
		key := store.Key{Host: strconv.Itoa(n)}
		if _, err := h.join(key); n <= 10_000 && err != nil || n > 10_000 && !strings.Contains(fmt.Sprint(err), "limit of 10000 ") {
			t.Fatalf("subscription %d: %v", n, err)
		}
		h.byKey[key] = running
	}
}
