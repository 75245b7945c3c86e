package route

import (
	"testing"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/host"
	"github.com/mcpbridge/mcpbridge/internal/label"
	"github.com/mcpbridge/mcpbridge/internal/link"
)

type evictions int

func (e *evictions) Evict(bool)      { *e++ }
func (*evictions) Inherit(time.Time) {}

func TestSocketThatIsToldOfTwiceDoesNotEvictItself(t *testing.T) {
	table, about := New(&host.Config{}, nil, nil, nil), &host.About{Host: label.Host{Name: "app", Instance: "1"}, Server: &link.Server{}}
	var evicted evictions
	for range 2 {
		h := &host.Host{About: about, Socket: "s"}
		if table.Mirror(h, Listing{ID: "s"}, &evicted); table.ByID("s") != h || len(table.byName["app"]) != 1 || evicted != 0 {
			t.Fatalf("it is listed %d times, and was evicted %d times", len(table.byName["app"]), evicted)
		}
	}
}
