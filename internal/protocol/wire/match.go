package wire

import (
	"bytes"
	"encoding/json"
	"reflect"
	"slices"
)

// HasFields reports whether an object has the same value for each of the wanted fields. A wanted null fits anything.
// This is how a subscription's arguments filter events, unless their source decides otherwise.
func (r Raw) HasFields(wanted Object) bool {
	return !slices.ContainsFunc(wanted, func(m Member) bool { return m.Value.Exists() && !SameJSON(m.Value, r.Get(m.Key)) })
}

// SameJSON reports whether two values are equal, however they are written.
func SameJSON(a, b Raw) bool {
	whole := func(n Raw) bool { return n.IsNumber() && !bytes.ContainsAny(n, ".eE") }
	if b == nil || a.IsString() || whole(a) && whole(b) { // a float would round large integers
		return a.Key() == b.Key()
	}
	var x, y any
	return json.Unmarshal(a, &x) == nil && json.Unmarshal(b, &y) == nil && reflect.DeepEqual(x, y)
}
