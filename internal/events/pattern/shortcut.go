package pattern

import (
	"bytes"
	"cmp"
	"slices"

	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// Most keys are a field, and most conditions compare fields and constants. Those are answered straight
// from the JSON when the values are strings, integers or booleans. Anything else is left to CEL.

// side is a constant, or a path into the data of an event.
type side struct {
	constant wire.Raw
	event    string
	path     []string
}

// comparison holds if the order of its sides is one of those it allows: less, equal, greater.
type comparison struct {
	left, right side
	allows      [3]bool
}

func (t *side) value(in *variables) wire.Raw {
	event := in.find(t.event)
	if event == nil {
		return t.constant
	}
	value := event.data
	for _, name := range t.path {
		value = value.Get(name)
	}
	return value
}

// plain reports whether a value is a string or a boolean whose bytes are the only way to write it.
func plain(value wire.Raw) bool {
	return value.IsBool() || value.IsString() && !slices.ContainsFunc(value, func(c byte) bool { return c == '\\' || c > '~' })
}

func compare(all []comparison, in *variables) (holds, answered bool) {
	for i := range all {
		c := &all[i]
		left, right, order := c.left.value(in), c.right.value(in), 0
		switch equality := c.allows[0] == c.allows[2]; {
		case equality && plain(left) && plain(right):
			order = bytes.Compare(left, right)
		case left.IsNumber() && right.IsNumber():
			a, aOK := left.Int()
			b, bOK := right.Int()
			order = cmp.Compare(a, b)
			if !aOK || !bOK {
				return false, false
			}
		default:
			return false, false
		}
		if !c.allows[order+1] {
			return false, true
		}
	}
	return true, all != nil
}
