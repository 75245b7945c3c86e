package pattern

import (
	"bytes"
	"cmp"
	"slices"

	"cel.dev/cel-go/common/ast"
	celop "cel.dev/cel-go/common/operators"
	"cel.dev/cel-go/common/types"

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

var orders = map[string][3]bool{
	celop.Equals: {false, true, false}, celop.NotEquals: {true, false, true},
	celop.Less: {true, false, false}, celop.LessEquals: {true, true, false},
	celop.Greater: {false, false, true}, celop.GreaterEquals: {false, true, true},
}

func sideOf(x ast.Expr) (t side, ok bool) {
	if x.Kind() == ast.LiteralKind {
		switch value := x.AsLiteral(); value.(type) {
		case types.String, types.Int, types.Bool:
			t.constant, ok = keyOf(value)
		}
		return t, ok
	}
	for ; x.Kind() == ast.SelectKind && !x.AsSelect().IsTestOnly(); x = x.AsSelect().Operand() {
		t.path = slices.Insert(t.path, 0, x.AsSelect().FieldName())
	}
	if x.Kind() != ast.IdentKind || len(t.path) < 2 || t.path[0] != "data" {
		return t, false
	}
	return side{event: x.AsIdent(), path: t.path[1:]}, true
}

// comparisonsOf returns the parts of a conjunction, or nil unless each is a comparison of sides.
func comparisonsOf(x ast.Expr) (all []comparison) {
	if x.Kind() != ast.CallKind {
		return nil
	}
	operands := x.AsCall().Args()
	if allows, ok := orders[x.AsCall().FunctionName()]; ok {
		left, leftOK := sideOf(operands[0])
		if right, rightOK := sideOf(operands[1]); leftOK && rightOK {
			return []comparison{{left, right, allows}}
		}
	} else if x.AsCall().FunctionName() == celop.LogicalAnd {
		for _, operand := range operands {
			part := comparisonsOf(operand)
			if all = append(all, part...); part == nil {
				return nil
			}
		}
	}
	return all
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
			if order = cmp.Compare(a, b); !aOK || !bOK {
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
