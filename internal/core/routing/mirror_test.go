package routing

import (
	"fmt"
	"testing"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/core/access"
	"github.com/mcpbridge/mcpbridge/internal/core/hostconn"
	"github.com/mcpbridge/mcpbridge/internal/protocol/ident"
	"github.com/mcpbridge/mcpbridge/internal/protocol/rpc"
)

type evictions int

func (e *evictions) Evict(bool)      { *e++ }
func (*evictions) Inherit(time.Time) {}

func TestSocketThatIsToldOfTwiceDoesNotEvictItself(t *testing.T) {
	table := New(&hostconn.Config{}, nil, nil, nil)
	about := &hostconn.About{Labels: ident.Labels{Name: "app", Instance: "1"}, Server: &rpc.Server{}}
	var evicted evictions
	for range 2 {
		h := &hostconn.Attached{About: about, Socket: "s"}
		table.Mirror(h, Listing{ID: "s"}, &evicted)
		if table.ByID("s") != h || len(table.byName["app"]) != 1 || evicted != 0 {
			t.Fatalf("it is listed %d times, and was evicted %d times", len(table.byName["app"]), evicted)
		}
	}
}

// told is what the node of a socket has been told.
type told string

func (w *told) Evict(taken bool)       { *w += told(fmt.Sprintf("evict taken=%t", taken)) }
func (w *told) Inherit(rank time.Time) { *w += told(fmt.Sprint("inherit ", rank.Unix())) }

func TestTwoSocketsOfAnInstanceFareAlikeInEitherOrder(t *testing.T) {
	ada, bob := []string{"ada"}, []string{"bob"}
	for _, c := range []struct {
		first, second Listing
		want          [2]told
		stays         string
		rank          int64
	}{
		{Listing{}, Listing{}, [2]told{"evict taken=false", "inherit 1"}, "second", 1},
		{Listing{}, Listing{Focused: true}, [2]told{"evict taken=false", ""}, "second", 2},
		{Listing{}, Listing{Away: true}, [2]told{"inherit 2", "evict taken=false"}, "first", 2},
		{Listing{}, Listing{Sessions: bob, Within: access.Patterns(bob)}, [2]told{"", "evict taken=true"}, "first", 1},
		{
			Listing{Sessions: ada, Within: access.Patterns(ada)}, Listing{Sessions: bob, Within: access.Patterns(bob), Away: true},
			[2]told{"", "evict taken=true"}, "first", 1,
		},
		{Listing{Sessions: ada, Away: true}, Listing{Sessions: bob, Within: access.Patterns(bob)}, [2]told{"", "evict taken=true"}, "first", 1},
	} {
		for _, order := range [][]int{{0, 1}, {1, 0}} {
			table := New(&hostconn.Config{}, nil, nil, nil)
			about := &hostconn.About{Labels: ident.Labels{Name: "app", Instance: "1"}, Server: &rpc.Server{}}
			var got [2]told
			for _, i := range order {
				l := []Listing{c.first, c.second}[i]
				l.ID, l.Since, l.Rank = []string{"first", "second"}[i], time.Unix(int64(i+1), 0), time.Unix(int64(i+1), 0)
				table.Mirror(&hostconn.Attached{About: about, Conn: present{}, Socket: l.ID}, l, &got[i])
			}
			if listed := table.byName["app"]; got != c.want || len(listed) != 1 || listed[0].id != c.stays || listed[0].rank.Unix() != c.rank {
				t.Errorf("%+v in the order %v: the nodes are told %q, and %s leads %d at rank %d",
					c, order, got, listed[0].id, len(listed), listed[0].rank.Unix())
			}
		}
	}
}

type present struct{ hostconn.Conn }

func (present) Gone() bool { return false }
