package pattern

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
)

// The oracle shares no code with the evaluator. It sees every event, and tries every combination.
// Its times are in milliseconds, and no two events have the same.

type fact struct{ time, source, k, v int }

func (f *fact) id() string { return fmt.Sprint("e", f.time) }

type term struct {
	op            string
	parts         []*term
	within, times int

	source    int
	as, same  string // it binds as, and needs the v of same
	onlyEvens bool
}

type world struct {
	*rand.Rand
	root  *term
	keyed bool
	facts []*fact
	names int
}

const worldSources, worldLength = 3, 200_000

func newWorld(seed uint64) *world {
	w := &world{Rand: rand.New(rand.NewPCG(seed, 1))}
	w.keyed = w.IntN(3) == 0
	for w.root == nil {
		w.root, _ = w.term(1+w.IntN(3), nil)
		if _, err := Parse([]byte(w.document())); err != nil && strings.Contains(err.Error(), "is shorter than") {
			w.root = nil
		}
	}
	for i := range 10 + w.IntN(25) {
		w.facts = append(w.facts, &fact{w.IntN(worldLength/1000)*1000 + 10*i + 5, w.IntN(worldSources), w.IntN(2), w.IntN(3)})
	}
	slices.SortFunc(w.facts, func(a, b *fact) int { return a.time - b.time })
	return w
}

func (w *world) term(depth int, names []string) (*term, []string) {
	if depth == 0 {
		w.names++
		t := &term{op: opEvent, source: w.IntN(worldSources), as: fmt.Sprint("s", w.names), onlyEvens: w.IntN(4) == 0}
		if len(names) > 0 && w.IntN(3) == 0 {
			t.same = names[w.IntN(len(names))]
		}
		return t, append(slices.Clip(names), t.as)
	}
	t := &term{op: operators[1+w.IntN(len(operators)-1)], within: (5 + w.IntN(20*depth)) * 1000, times: 2 + w.IntN(2)}
	add := func(depth int, names []string) []string {
		part, names := w.term(w.IntN(depth), names)
		t.parts = append(t.parts, part)
		return names
	}
	switch t.op {
	case opAnyOf:
		add(depth, names)
		add(depth, names)
	case opAllOf, opSequence:
		for range t.times {
			names = add(depth, names)
		}
	case opCount:
		add(depth, names)
	case opAbsence:
		add(1, names)
	case opNotNext:
		names = add(depth, names)
		add(1, names)
		add(1, names)
	default:
		if t.op == opNotPresent {
			t.within++ // so that no inner span ends just as this one does
		}
		names = add(depth, names)
		add(depth, names)
	}
	return t, names
}

func (w *world) document() string {
	by := ""
	if w.keyed {
		by = `"by":"event.data.k",`
	}
	return `{"name":"p","lateness":"3s","clockError":"1s",` + by + w.root.String()[1:]
}

func (t *term) String() string {
	body := ""
	switch t.op {
	case opEvent:
		var where []string
		if t.onlyEvens {
			where = append(where, "event.data.v % 2 == 0")
		}
		if t.same != "" {
			where = append(where, "event.data.v == "+t.same+".data.v")
		}
		if len(where) > 0 {
			body = fmt.Sprintf(`,"where":%q`, strings.Join(where, " && "))
		}
		return fmt.Sprintf(`{"event":"%d","as":%q%s}`, t.source, t.as, body)
	case opAnyOf, opAllOf, opSequence:
		body = `"steps":` + strings.ReplaceAll(fmt.Sprint(t.parts), "} {", "},{")
	case opCount:
		body = fmt.Sprintf(`"of":%s,"times":%d`, t.parts[0], t.times)
	case opAbsence:
		body = fmt.Sprintf(`"of":%s`, t.parts[0])
	case opNotFollowedBy:
		body = fmt.Sprintf(`"first":%s,"then":%s`, t.parts[0], t.parts[1])
	case opNotPresent:
		body = fmt.Sprintf(`"first":%s,"before":%s`, t.parts[0], t.parts[1])
	case opNotNext:
		body = fmt.Sprintf(`"first":%s,"then":%s,"sources":[%s]`, t.parts[0], t.parts[1], t.parts[2])
	}
	return fmt.Sprintf(`{%q:{%s,"within":"%dms"}}`, t.op, body, t.within)
}

// edge is a time, just after the event that may be there or just before it.
type edge struct {
	time   int
	before bool
}

func (e edge) precedes(time int) bool { return e.time < time || e.time == time && e.before }

// way is one way in which a term holds.
type way struct {
	first *fact // nil if it begins with a silence
	end   edge
	bound map[string]*fact
}

// oracle is the events of one key.
type oracle []*fact

func (o oracle) after(t *term, from edge, until int, bound map[string]*fact) []way {
	ways := o.from(t, nil, from, bound)
	for _, f := range o {
		if from.precedes(f.time) && f.time <= until {
			ways = append(ways, o.from(t, f, edge{time: f.time}, bound)...)
		}
	}
	return endingBy(ways, until)
}

func endingBy(ways []way, until int) []way {
	return slices.DeleteFunc(ways, func(w way) bool { return w.end.time > until })
}

// from returns every way in which t begins with first or, if that is nil, with a silence at start.
func (o oracle) from(t *term, first *fact, start edge, bound map[string]*fact) (ways []way) {
	until := start.time + t.within
	switch t.op {
	case opEvent:
		if first == nil || first.source != t.source || t.onlyEvens && first.v%2 != 0 || t.same != "" && bound[t.same].v != first.v {
			return nil
		}
		more := map[string]*fact{t.as: first}
		maps.Copy(more, bound)
		return []way{{first, start, more}}
	case opAnyOf:
		return endingBy(append(o.from(t.parts[0], first, start, bound), o.from(t.parts[1], first, start, bound)...), until)
	case opAllOf, opSequence:
		for leader := range t.parts {
			partial := []way{{first, start, bound}}
			for i, part := range t.parts {
				var longer []way
				for _, w := range partial {
					var found []way
					switch {
					case i == leader:
						found = endingBy(o.from(part, first, start, w.bound), until)
					case t.op == opAllOf:
						found = o.after(part, edge{start.time, true}, until, w.bound)
					default:
						found = o.after(part, w.end, until, w.bound)
					}
					for _, f := range found {
						longer = append(longer, way{first, edge{time: max(w.end.time, f.end.time)}, f.bound})
					}
				}
				partial = longer
			}
			ways = append(ways, partial...)
			if t.op == opSequence {
				break
			}
		}
		return ways
	case opCount:
		all := endingBy(o.from(t.parts[0], first, start, bound), until)
		all = append(all, slices.DeleteFunc(o.after(t.parts[0], start, until, bound), func(w way) bool { return w.first == nil })...)
		for _, last := range all {
			firsts := map[*fact]bool{}
			for _, w := range endingBy(slices.Clone(all), last.end.time) {
				firsts[w.first] = true
			}
			if firsts[first] && len(firsts) >= t.times {
				ways = append(ways, way{first, last.end, bound})
			}
		}
		return ways
	case opAbsence:
		if (first == nil || len(o.from(t.parts[0], first, start, bound)) > 0) && len(o.after(t.parts[0], start, until, bound)) == 0 {
			return []way{{first, edge{time: until}, bound}}
		}
		return nil
	}
	for _, w := range o.from(t.parts[0], first, start, bound) {
		until := w.end.time + t.within
		switch t.op {
		case opNotFollowedBy:
			if len(o.after(t.parts[1], w.end, until, w.bound)) == 0 {
				ways = append(ways, way{first, edge{time: until}, w.bound})
			}
		case opNotPresent:
			if len(o.after(t.parts[1], edge{start.time - t.within, true}, start.time-1, w.bound)) == 0 {
				ways = append(ways, w)
			}
		case opNotNext:
			unwanted, next := o.after(t.parts[1], w.end, until, w.bound), o.after(t.parts[2], w.end, until, w.bound)
			if len(next) > 0 && (len(unwanted) == 0 || next[0].end.time < unwanted[0].end.time) {
				ways = append(ways, way{first, next[0].end, w.bound})
			}
		}
	}
	return ways
}
