//go:build !mcpbridge_omit_cel

package pattern

// This file and cel_values.go are the only ones that import CEL. The rest of the package calls compile.

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/common/cost"
	celop "cel.dev/cel-go/common/operators"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/ext"
	"cel.dev/cel-go/interpreter"

	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// assumedSize is the size that each list, map and string is taken to have when a cost is estimated.
const assumedSize = 50

var eventType = cel.MapType(cel.StringType, cel.DynType)

var baseEnv = sync.OnceValues(func() (*cel.Env, error) {
	return cel.NewEnv(cel.Variable(opEvent, eventType), cel.OptionalTypes(), ext.Strings(),
		cel.CrossTypeNumericComparisons(true), cel.ParserRecursionLimit(64),
		cel.ASTValidators(cel.ValidateDurationLiterals(), cel.ValidateTimestampLiterals(), cel.ValidateRegexLiterals()))
})

// compile checks and compiles a condition or, if condition is false, a key. It may read the names in scope.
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
		env, err = env.Extend(variables...)
		if err != nil {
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
	}
	if estimate.Max > MaxCost {
		return nil, fmt.Errorf("may cost more than the limit of %d for one event; use fewer nested loops", MaxCost)
	}
	options := []cel.ProgramOption{cel.EvalOptions(cel.OptOptimize)}
	if len(ast.MatchDescendants(ast.NavigateAST(checked.NativeRep()), costly)) > 0 {
		options = append(options, cel.CostLimit(MaxCost))
	}
	compiled, err := env.Program(checked, options...)
	x.program = celProgram{compiled}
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
		}
		if name != opEvent && !slices.Contains(x.uses, name) {
			x.uses = append(x.uses, name)
		}
		if parent, ok := ident.Parent(); ok && parent.Kind() == ast.SelectKind && tree.GetType(ident.ID()).IsExactType(eventType) {
			if field := parent.AsSelect().FieldName(); !slices.Contains(eventFields, field) {
				return fmt.Errorf("an event has no field %s, only %s; its payload is under %s.data",
					field, strings.Join(eventFields, ", "), name)
			}
		}
	}
	return nil
}

// sizes gives the cost estimator assumedSize for everything.
type sizes struct{}

func (sizes) EstimateSize(cost.AstNode) *cost.SizeEstimate {
	return &cost.SizeEstimate{Max: assumedSize}
}

func (sizes) EstimateCallCost(string, string, *cost.AstNode, []cost.AstNode) *cost.CallEstimate {
	return nil
}

type celProgram struct{ compiled cel.Program }

func (p celProgram) eval(in *variables) (ref.Val, error) {
	value, _, err := p.compiled.Eval(activationOf(in))
	if _, ok := errors.AsType[interpreter.EvalCancelledError](err); ok {
		return nil, costError{err}
	}
	return value, err
}

func (p celProgram) holds(in *variables) (bool, error) {
	value, err := p.eval(in)
	if err != nil {
		return false, err
	}
	holds, ok := value.(types.Bool)
	if !ok {
		return false, fmt.Errorf("the result is of type %s, not true or false", value.Type().TypeName())
	}
	return bool(holds), nil
}

func (p celProgram) key(in *variables) (wire.Raw, error) {
	value, err := p.eval(in)
	if err != nil {
		return nil, err
	}
	key, ok := keyOf(value)
	if !ok || len(key) > MaxKey {
		return nil, fmt.Errorf("a key is a string, number, boolean or null, or a list of them, of at most %d bytes", MaxKey)
	}
	return key, nil
}

// orders says for each operator whether it holds if its left side is less, equal or greater.
var orders = map[string][3]bool{
	celop.Equals: {false, true, false}, celop.NotEquals: {true, false, true},
	celop.Less: {true, false, false}, celop.LessEquals: {true, true, false},
	celop.Greater: {false, false, true}, celop.GreaterEquals: {false, true, true},
}

// sideOf returns an expression as a side, if it is a simple constant or a path into an event's data.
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
			all = append(all, part...)
			if part == nil {
				return nil
			}
		}
	}
	return all
}
