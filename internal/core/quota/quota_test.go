package quota

import (
	"fmt"
	"strings"
	"testing"
)

func TestNodeRefusesPastItsShareAndChargesTheTenantNothing(t *testing.T) {
	limits, refused := Limits{Sessions: Defaults.Sessions + 1}, ""
	node := NewNode([]Limits{limits}, func(limit string) { refused += limit })
	var full *Meter
	for range NodeShare {
		full = node.Tenant(limits)
		for range limits.Sessions {
			if err := full.Sessions.Take(); err != nil {
				t.Fatal(err)
			}
		}
	}
	late := node.Tenant(limits)
	err := fmt.Sprint(late.Sessions.Take())
	if !strings.Contains(err, "this node has reached the limit of 50005 sessions") || refused != "sessions" {
		t.Fatalf("got %s, counted as %q", err, refused)
	} else if late.Sessions.Used() != 0 ||
		!late.Sessions.Full() {
		t.Fatalf("the tenant that was refused uses %d", late.Sessions.Used())
	}
	full.Sessions.Give()
	if err := late.Sessions.Take(); err != nil {
		t.Fatal(err)
	}
}
