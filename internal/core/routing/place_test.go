package routing_test

import (
	"reflect"
	"testing"

	"github.com/mcpbridge/mcpbridge/internal/core/routing"
)

func TestStoredPlaceKeepsLocationProjectAndInstance(t *testing.T) {
	for place, query := range map[string]routing.Query{
		"":            {},
		"/a":          {Location: "/a"},
		"\t/a\t/b":    {Project: []string{"/a", "/b"}},
		"\ntab":       {Instance: "tab"},
		"/a\ntab":     {Location: "/a", Instance: "tab"},
		"\t/a\ntab 2": {Project: []string{"/a"}, Instance: "tab 2"},
	} {
		if got := query.Place(); got != place {
			t.Errorf("%+v is stored as %q, and not as %q", query, got, place)
		}
		if got := (routing.Query{}).At(place); !reflect.DeepEqual(got, query) {
			t.Errorf("%q is read as %+v, and not as %+v", place, got, query)
		}
	}
}
