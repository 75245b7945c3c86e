package pattern

import (
	"errors"
	"fmt"
	"strings"

	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// Limits on an expression.
const (
	MaxExpression = 4096
	MaxCost       = 100_000 // in CEL's units, for one event
	MaxKey        = 1024
)

var (
	eventFields   = []string{"data", "name", "timestamp", "eventId"}
	reservedWords = strings.Fields(`event true false null in as break const continue else for function if import let loop
		package namespace return var void while int uint double bool string bytes list map type null_type optional`)
)

// program evaluates an expression. The function compile in cel.go makes one, and is the only way in
// which the rest of the package reaches CEL.
type program interface {
	// holds evaluates a condition.
	holds(in *variables) (bool, error)
	// key evaluates a key, as JSON that is the same for values that CEL takes as equal.
	key(in *variables) (wire.Raw, error)
}

// costError is a program's error if the evaluation went past MaxCost.
type costError struct{ error }

// expression is a compiled where or by.
type expression struct {
	program program
	path    string   // where it is in the document
	uses    []string // the names of the earlier steps that it reads

	// If the whole expression has one of these simple forms, shortcut.go can often answer without the program.
	comparisons []comparison
	field       side
}

// expression compiles a field, if it is there.
func (p *parser) expression(f fields, key string, in scope) *expression {
	text := f.text(key)
	if !f.has(key) || p.mistake != nil {
		return nil
	}
	x, err := compile(text, in, key == "where")
	if err != nil {
		f.fail(key, "%v", err)
		return nil
	}
	x.path = join(f.path, key)
	for _, name := range x.uses {
		for _, step := range in[name] {
			step.referenced = true
		}
	}
	return x
}

// correlated reports whether x cannot be evaluated on an event alone.
func (x *expression) correlated() bool { return x != nil && len(x.uses) > 0 }

// fault is why an expression gave no answer for an event.
type fault struct{ Cause, Detail string }

func (x *expression) fault(err error) *fault {
	cause := CauseExpression
	if _, ok := errors.AsType[costError](err); ok {
		cause = CauseBudget
	}
	return &fault{cause, fmt.Sprintf("%s: %.200s", x.path, err)}
}

// test evaluates a condition.
func (x *expression) test(in *variables) (bool, *fault) {
	if holds, answered := compare(x.comparisons, in); answered {
		return holds, nil
	}
	holds, err := x.program.holds(in)
	if err != nil {
		return false, x.fault(err)
	}
	return holds, nil
}

// key returns JSON that is the same for values that CEL takes as equal.
func (x *expression) key(in *variables) (string, *fault) {
	if key := x.field.value(in); plain(key) && len(key) <= MaxKey {
		return string(key), nil
	}
	key, err := x.program.key(in)
	if err != nil {
		return "", x.fault(err)
	}
	return string(key), nil
}

// binding is a linked list of the named steps that have matched so far, the latest first.
type binding struct {
	name  string
	event *heldEvent
	next  *binding
}

func (b *binding) find(name string) *heldEvent {
	for ; b != nil; b = b.next {
		if b.name == name {
			return b.event
		}
	}
	return nil
}

// variables is what an expression can read: the event at hand, and the named steps before it.
type variables struct {
	sources []Source
	event   *heldEvent
	bound   *binding
	scratch any // memory that programs reuse from one evaluation to the next
}

// of points the variables at an event, and returns them.
func (v *variables) of(event *heldEvent, bound *binding) *variables {
	v.event, v.bound = event, bound
	return v
}

func (v *variables) find(name string) *heldEvent {
	if name == opEvent {
		return v.event
	}
	return v.bound.find(name)
}
