package pattern

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

var validBinding = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9_]{0,63}$`)

// scope holds the names that a condition may use, each with the steps that may have bound it.
// It is copied, never changed.
type scope map[string][]*node

// part reads an operand, and returns the scope that follows it. A string is short for a step.
func (p *parser) part(path string, raw wire.Raw, in scope, depth int) (*node, scope) {
	switch {
	case raw.IsString():
		raw = wire.Object{{Key: opEvent, Value: raw}}.Raw()
	case !raw.IsObject():
		p.fail(path, `needs a step, such as {"event": "host.name"}, or an operator`)
	}
	return p.operator(p.fields(path, raw), in, depth+1, nil)
}

// operator reads the one operator among f, which may also have the fields beside.
func (p *parser) operator(f fields, in scope, depth int, beside []string) (*node, scope) {
	named := slices.DeleteFunc(slices.Clone(operators), func(op string) bool { return !f.has(op) })
	if len(named) > 1 {
		p.fail(f.path, "has both %s and %s; join them with anyOf, allOf or sequence", named[0], named[1])
	} else if len(named) == 0 {
		problem := "an operator is missing"
		for _, member := range slices.Backward(f.Object) {
			if !slices.Contains(slices.Concat(beside, operators, []string{"within", "where", "as", "by", "arguments"}), member.Key) {
				problem = "there is no operator " + wire.Quote(member.Key)
			}
		}
		p.fail(f.path, "%s; the operators are %s", problem, strings.Join(operators, ", "))
	}
	if depth > MaxDepth {
		p.fail(f.path, "is nested deeper than the limit of %d levels", MaxDepth)
	}
	if p.mistake != nil {
		return &node{}, in
	}
	n := &node{op: named[0], path: join(f.path, named[0])}
	if n.op == opEvent {
		f.only(slices.Concat([]string{opEvent, "arguments", "where", "as", "by"}, beside)...)
		return p.step(f, in)
	}
	var out scope
	body := p.fields(n.path, f.Get(n.op))
	switch list := n.op == opAnyOf || n.op == opAllOf || n.op == opSequence; {
	case list && f.Get(n.op).IsArray():
		f.only(append([]string{n.op, "within"}, beside...)...)
		body, out = f, p.list(n, f, n.op, in, depth)
	case !f.Get(n.op).IsObject():
		p.fail(n.path, "must be an object")
		return &node{}, in
	case list:
		f.only(append([]string{n.op}, beside...)...)
		body.only("steps", "within")
		out = p.list(n, body, "steps", in, depth)
	default:
		f.only(append([]string{n.op}, beside...)...)
		out = p.operands(n, body, in, depth)
	}
	if p.mistake != nil {
		return &node{}, in
	}
	n.measure()
	least := n.minSpan
	if n.op == opNotFollowedBy || n.op == opNotPresent || n.op == opNotNext {
		least = n.parts[1].minSpan
	}
	if n.within > 0 && least > n.within {
		body.fail("within", "is shorter than the %s that its operands take", spanText(time.Duration(least)))
	}
	return n, out
}

// list reads the operands of anyOf, allOf or sequence.
func (p *parser) list(n *node, f fields, key string, in scope, depth int) scope {
	items := f.Get(key).Items()
	if len(items) == 0 {
		f.fail(key, "needs a list of steps or operators")
	}
	if n.op != opAnyOf || f.has("within") {
		n.within = f.within(0)
	}
	out := in
	for i, item := range items {
		part, after := p.part(fmt.Sprintf("%s[%d]", join(f.path, key), i), item, in, depth)
		n.parts = append(n.parts, part)
		switch {
		case p.mistake != nil:
			return in
		case n.op != opAnyOf:
			in, out = after, after
		case i == 0:
			out = after
		default: // only a name that every branch binds is sure to be bound
			both := scope{}
			for name, steps := range out {
				if in[name] != nil {
					both[name] = steps
				} else if after[name] != nil {
					both[name] = slices.Concat(steps, after[name])
				}
			}
			out = both
		}
	}
	return out
}

// operands reads the body of count or of a negative.
func (p *parser) operands(n *node, f fields, in scope, depth int) scope {
	add := func(key string, in scope, single bool) scope {
		part, out := p.part(join(f.path, key), f.Get(key), in, depth)
		n.parts = append(n.parts, part)
		if single && part.op != opEvent {
			f.fail(key, "must be a single step; notFollowedBy takes operators")
		}
		return out
	}
	out, usual := in, time.Duration(0)
	switch n.op {
	case opCount:
		f.only("of", "times", "within")
		times, _ := f.Get("times").Int()
		n.times = int(times)
		if times < 2 || times > MaxTimes {
			f.fail("times", "must be a whole number from 2 to the limit of %d", MaxTimes)
		}
		add("of", in, false)
	case opAbsence:
		f.only("of", "within")
		add("of", in, true)
	case opNotFollowedBy:
		f.only("first", "then", "within")
		out = add("first", in, false)
		add("then", out, false)
	case opNotPresent:
		f.only("first", "before", "within")
		out = add("first", in, false)
		add("before", out, false)
	case opNotNext:
		f.only("first", "then", "sources", "within")
		before := len(p.steps)
		out, usual = add("first", in, false), defaultNextWithin
		add("then", out, true)
		p.nextSources(n, f, p.steps[before:], out, depth)
	}
	n.within = f.within(usual)
	return out
}

// nextSources reads which events count as the next: by default, all of the types that named has.
func (p *parser) nextSources(n *node, f fields, named []*node, in scope, depth int) {
	if !f.has("sources") {
		for _, like := range named {
			if !slices.ContainsFunc(n.parts[2:], func(s *node) bool { return s.source == like.source }) {
				n.parts = append(n.parts, p.register(&node{path: join(f.path, "sources"), source: like.source, by: like.by}))
			}
		}
		return
	}
	items := f.Get("sources").Items()
	if len(items) == 0 {
		f.fail("sources", "needs a list of event types or steps")
	}
	for i, item := range items {
		path := fmt.Sprintf("%s.sources[%d]", f.path, i)
		part, _ := p.part(path, item, in, depth)
		n.parts = append(n.parts, part)
		if part.op != opEvent {
			p.fail(path, "must be a single step")
		}
	}
}

func (p *parser) step(f fields, in scope) (*node, scope) {
	n := &node{path: f.path, as: f.text("as"), where: p.expression(f, "where", in), by: p.by}
	if f.has("by") {
		n.by = p.expression(f, "by", nil)
	}
	source := Source{Event: f.text(opEvent), Arguments: wire.Empty, Path: join(f.path, opEvent)}
	if source.Event == "" {
		f.fail(opEvent, "needs the name of an event type")
	}
	if f.has("arguments") {
		var arguments map[string]any
		decoder := json.NewDecoder(bytes.NewReader(f.Get("arguments")))
		decoder.UseNumber()
		if decoder.Decode(&arguments) != nil {
			f.fail("arguments", "must be an object")
		}
		source.Arguments = wire.Marshal(arguments) // with its keys in order
	}
	n.source = slices.IndexFunc(p.Sources, func(s Source) bool {
		return s.Event == source.Event && bytes.Equal(s.Arguments, source.Arguments)
	})
	if n.source < 0 {
		n.source, p.Sources, p.bySource = len(p.Sources), append(p.Sources, source), append(p.bySource, nil)
	}
	p.written++
	if p.written > MaxSteps {
		p.fail(f.path, "the pattern has more steps than the limit of %d", MaxSteps)
	}
	switch {
	case n.as == "":
	case !validBinding.MatchString(n.as) || slices.Contains(reservedWords, n.as):
		f.fail("as", "must be a name of letters, digits and underscores, and not a word that conditions already use")
	case in[n.as] != nil:
		f.fail("as", "an earlier step is already named %s", n.as)
	default:
		out := scope{n.as: {n}}
		maps.Copy(out, in)
		in = out
	}
	return p.register(n), in
}

func (p *parser) register(n *node) *node {
	n.op, n.index, n.openers = opEvent, len(p.steps), []*node{n}
	p.steps, p.bySource[n.source] = append(p.steps, n), append(p.bySource[n.source], n)
	return n
}
