package access

import (
	"encoding/json"
	"reflect"
	"testing"
)

// words returns all of up to four characters.
func words(alphabet string) []string {
	all := []string{""}
	for i := 0; len(all[i]) < 4; i++ {
		for _, c := range alphabet {
			all = append(all, all[i]+string(c))
		}
	}
	return all
}

func TestPatternWithinAnotherAllowsNothingMore(t *testing.T) {
	names := words("ab")
	for _, parent := range words("ab*") {
		for _, child := range words("ab*") {
			within := Patterns{child}.within(Patterns{parent})
			for _, name := range names {
				if within && (Patterns{child}).Allow(name) && !(Patterns{parent}).Allow(name) || !within && child == parent {
					t.Fatalf("%q within %q is %v, but see %q", child, parent, within, name)
				}
			}
		}
	}
}

// A bound that was lost on the way to the database would be none.
func FuzzScopeIsStoredAsItIs(f *testing.F) {
	for _, seed := range []string{
		`{"administer":true}`,
		`{"call":{"tools":["a_*"],"sessions":[]}}`,
		`{"attach":{"names":["a"],"locations":[],"sessions":["**"],"origins":["HTTPS://A:443/"]}}`,
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		var written, stored Scope
		_ = json.Unmarshal([]byte(text), &written) // what it has read will do
		normal, err := written.Normal()
		if err != nil {
			return
		}
		encoded, _ := json.Marshal(normal)
		if err := json.Unmarshal(encoded, &stored); err != nil || !reflect.DeepEqual(stored, normal) || stored.Exceeds(normal) != "" {
			t.Fatalf("%s is stored as %s", text, encoded)
		}
	})
}
