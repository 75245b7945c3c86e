package pattern

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"sync"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/common/cost"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/common/types/traits"
	"cel.dev/cel-go/ext"
	"cel.dev/cel-go/interpreter"

	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// Limits on an expression.
const (
	MaxExpression = 4096
	MaxCost       = 100_000 // in CEL's units, for one event
	MaxKey        = 1024
	assumedSize   = 50 // of each list, map and string, when the cost is estimated
)

var (
	eventFields   = []string{"data", "name", "timestamp", "eventId"}
	reservedWords = strings.Fields(`event true false null in as break const continue else for function if import let loop
		package namespace return var void while int uint double bool string bytes list map type null_type optional`)
	eventType = cel.MapType(cel.StringType, cel.DynType)
)

var baseEnv = sync.OnceValues(func() (*cel.Env, error) {
	return cel.NewEnv(cel.Variable(opEvent, eventType), cel.OptionalTypes(), ext.Strings(),
		cel.CrossTypeNumericComparisons(true), cel.ParserRecursionLimit(64),
		cel.ASTValidators(cel.ValidateDurationLiterals(), cel.ValidateTimestampLiterals(), cel.ValidateRegexLiterals()))
})

// expression is a compiled where or by.
type expression struct {
	program cel.Program
	path    string
	uses    []string // the names of earlier steps

	comparisons []comparison // if that is all that it is
	field       side         // likewise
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

func compile(text string, in scope, condition bool) (*expression, error) {
	if len(text) > MaxExpression {
		return nil, fmt.Errorf("is longer than the limit of %d bytes", MaxExpression)
	}
	env, err := baseEnv()
	if err != nil {
		return nil, err
	}
	names := slices.Sorted(maps.Keys(in))
	if len(names) > 0 {
		var variables []cel.EnvOption
		for _, name := range names {
			variables = append(variables, cel.Variable(name, eventType))
		}
		if env, err = env.Extend(variables...); err != nil {
			return nil, err
		}
	}
	checked, issues := env.Compile(text)
	if issues.Err() != nil {
		first := issues.Errors()[0]
		problem := strings.TrimSuffix(first.Message, " (in container '')")
		if strings.HasPrefix(problem, "undeclared reference") {
			problem += "; the names here are " + strings.Join(append([]string{opEvent}, names...), ", ")
		}
		return nil, fmt.Errorf("CEL error at %d:%d: %s", max(first.Location.Line(), 1), max(first.Location.Column(), 0)+1, problem)
	}
	if kind := checked.OutputType(); condition && kind.Kind() != types.BoolKind && kind.Kind() != types.DynKind {
		return nil, fmt.Errorf("must be true or false, but is of type %s", kind)
	}
	x := &expression{comparisons: comparisonsOf(checked.NativeRep().Expr())}
	if field, ok := sideOf(checked.NativeRep().Expr()); ok {
		x.field = field
	}
	if err := x.readNames(checked.NativeRep(), in); err != nil {
		return nil, err
	}
	estimate, err := env.EstimateCost(checked, sizes{})
	if err != nil {
		return nil, err
	} else if estimate.Max > MaxCost {
		return nil, fmt.Errorf("may cost more than the limit of %d for one event; use fewer nested loops", MaxCost)
	}
	options := []cel.ProgramOption{cel.EvalOptions(cel.OptOptimize)}
	if len(ast.MatchDescendants(ast.NavigateAST(checked.NativeRep()), costly)) > 0 {
		options = append(options, cel.CostLimit(MaxCost))
	}
	x.program, err = env.Program(checked, options...)
	return x, err
}

// cheap are the functions that at most read their operands once. Counting the cost of an expression
// that has no others would take longer than evaluating it.
var cheap = strings.Fields("_==_ _!=_ _<_ _<=_ _>_ _>=_ _&&_ _||_ !_ _?_:_ _[_] _-_ _*_ _/_ _%_ -_ startsWith endsWith size")

func costly(x ast.NavigableExpr) bool {
	return x.Kind() == ast.ComprehensionKind || x.Kind() == ast.CallKind && !slices.Contains(cheap, x.AsCall().FunctionName())
}

// readNames notes the steps that an expression reads, and refuses a field that no event has.
func (x *expression) readNames(tree *ast.AST, in scope) error {
	for _, ident := range ast.MatchDescendants(ast.NavigateAST(tree), ast.KindMatcher(ast.IdentKind)) {
		name := strings.TrimPrefix(ident.AsIdent(), ".")
		if name != opEvent && in[name] == nil {
			continue
		} else if name != opEvent && !slices.Contains(x.uses, name) {
			x.uses = append(x.uses, name)
		}
		if parent, ok := ident.Parent(); ok && parent.Kind() == ast.SelectKind && tree.GetType(ident.ID()).IsExactType(eventType) {
			if field := parent.AsSelect().FieldName(); !slices.Contains(eventFields, field) {
				return fmt.Errorf("an event has no field %s, only %s; its payload is under %s.data", field, strings.Join(eventFields, ", "), name)
			}
		}
	}
	return nil
}

type sizes struct{}

func (sizes) EstimateSize(cost.AstNode) *cost.SizeEstimate {
	return &cost.SizeEstimate{Max: assumedSize}
}

func (sizes) EstimateCallCost(string, string, *cost.AstNode, []cost.AstNode) *cost.CallEstimate {
	return nil
}

// correlated reports whether x cannot be evaluated on an event alone.
func (x *expression) correlated() bool { return x != nil && len(x.uses) > 0 }

// fault is why an expression gave no answer for an event.
type fault struct{ Cause, Detail string }

func (x *expression) fault(err error) *fault {
	cause := CauseExpression
	if _, ok := errors.AsType[interpreter.EvalCancelledError](err); ok {
		cause = CauseBudget
	}
	return &fault{cause, fmt.Sprintf("%s: %.200s", x.path, err)}
}

func (x *expression) test(in *variables) (bool, *fault) {
	if holds, answered := compare(x.comparisons, in); answered {
		return holds, nil
	}
	value, _, err := x.program.Eval(in)
	if err != nil {
		return false, x.fault(err)
	}
	holds, ok := value.(types.Bool)
	if !ok {
		return false, x.fault(fmt.Errorf("the result is of type %s, not true or false", value.Type().TypeName()))
	}
	return bool(holds), nil
}

// key returns JSON that is the same for values that CEL takes as equal.
func (x *expression) key(in *variables) (string, *fault) {
	if key := x.field.value(in); plain(key) && len(key) <= MaxKey {
		return string(key), nil
	}
	value, _, err := x.program.Eval(in)
	if err != nil {
		return "", x.fault(err)
	}
	key, ok := keyOf(value)
	if !ok || len(key) > MaxKey {
		return "", x.fault(fmt.Errorf("a key is a string, number, boolean or null, or a list of them, of at most %d bytes", MaxKey))
	}
	return string(key), nil
}

func keyOf(value ref.Val) (wire.Raw, bool) {
	switch v := value.(type) {
	case types.String:
		return wire.String(string(v)), true
	case types.Int, types.Uint, types.Bool:
		return fmt.Append(nil, v.Value()), true
	case types.Double:
		return strconv.AppendFloat(nil, float64(v), 'f', -1, 64), math.Abs(float64(v)) <= math.MaxFloat64
	case types.Null:
		return wire.Null, true
	case traits.Lister:
		var items []wire.Raw
		for it := v.Iterator(); it.HasNext() == types.True; {
			item, ok := keyOf(it.Next())
			if items = append(items, item); !ok || len(items) > MaxKey {
				return nil, false
			}
		}
		return wire.Array(items), true
	}
	return nil, false
}
