package pattern

import (
	"errors"
	"strings"
	"testing"
	"time"
)

var mistakes = map[string]string{
	`"notFolowedBy":{}`:                   `there is no operator "notFolowedBy"; the operators are event, anyOf,`,
	`"once":true`:                         `an operator is missing`,
	`"event":"A","absence":{}`:            `has both event and absence`,
	`"event":"A","event":"B"`:             `the field "event" is given twice`,
	`"event":"A","were":"true"`:           `there is no field "were" here`,
	`"event":7`:                           `event: must be a string`,
	`"event":"A","arguments":[]`:          `arguments: must be an object`,
	`"event":"A","once":"yes"`:            `once: must be true or false`,
	`"event":"A","expires":"0s"`:          `expires: must be longer than zero`,
	`"event":"A","lateness":"-1s"`:        `lateness: must be a span`,
	`"event":"A","as":"event"`:            `as: must be a name`,
	`"event":"A","where":"1 +"`:           `where: CEL error at 1:4: Syntax error`,
	`"event":"A","where":"1 + 1"`:         `where: must be true or false, but is of type int`,
	`"event":"A","where":"event.ok"`:      `where: an event has no field ok`,
	`"event":"A","by":"a.data"`:           `by: CEL error at 1:1: undeclared reference to 'a'; the names here are event`,
	`"sequence":["A","B"]`:                `within: needs a span`,
	`"sequence":{"within":"1s"}`:          `sequence.steps: needs a list`,
	`"absence":"A"`:                       `absence: must be an object`,
	`"absence":{"of":"A","within":60}`:    `absence.within: must be a span with its unit`,
	`"absence":{"of":"A","within":"31d"}`: `absence.within: is longer than the limit of 30d`,

	`"event":"A","where":"event.name.matches('(')"`:                     `where: CEL error at 1:20`,
	`"count":{"of":"A","times":1001,"within":"1s"}`:                     `count.times: must be a whole number from 2 to the limit of 1000`,
	`"notFollowedBy":{"first":"A","within":"1s"}`:                       `notFollowedBy.then: needs a step`,
	`"notNext":{"first":"A","then":{"anyOf":["B"]}}`:                    `notNext.then: must be a single step`,
	`"anyOf":["A",{"allOf":{"steps":["B",{"not":"C"}],"within":"1s"}}]`: `anyOf[1].allOf.steps[1]: there is no operator "not"`,
	`"notNext":{"first":"A","then":"B","sources":[]}`:                   `notNext.sources: needs a list`,
	`"notNext":{"first":"A","then":"B","sources":[{"anyOf":["B"]}]}`:    `notNext.sources[0]: must be a single step`,
	`"anyOf":[{"event":"A","by":"1"},"B"]`:                              `anyOf[1].by: is missing`,
	`"sequence":["A",{` + aThenNoB + `}],"within":"5s"`:                 `within: is shorter than the 1m0s that its operands take`,

	`"sequence":[{"event":"A","as":"a"},{"event":"B","as":"a"}],"within":"1s"`:                               `sequence[1].as: an earlier step`,
	`"sequence":[{"anyOf":[{"event":"A","as":"a"},"B"]},{"event":"C","where":"a.name == ''"}],"within":"1s"`: `sequence[1].where: CEL error`,
	`"event":"A","where":"event.data.l.all(x, event.data.l.all(y, event.data.l.all(z, x + y > z)))"`:         `where: may cost more than the limit`,

	`"event":"A","where":"` + strings.Repeat(" ", MaxExpression) + `true"`: `where: is longer than the limit`,
	`"event":"` + strings.Repeat("A", MaxDocument) + `"`:                   `the pattern is larger than the limit of 64 KiB`,
	`"anyOf":[` + strings.Repeat(`"A",`, MaxSteps) + `"A"]`:                `anyOf[32]: the pattern has more steps than the limit of 32`,
	`"anyOf":[` + strings.Repeat(`{"anyOf":[`, 7) + `"A"` + strings.Repeat(`]}`, 7) + `]`: strings.Repeat(
		"anyOf[0].",
		7,
	) + `anyOf[0]: is nested deeper`,
}

func TestAMistakeIsRefusedWithItsPath(t *testing.T) {
	for fields, want := range mistakes {
		if _, err := Parse([]byte(`{"name":"p",` + fields + `}`)); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("%.200s: got %v, want %s", fields, err, want)
		}
	}
}

func TestStepsShareASourceHoweverItsArgumentsAreSpelled(t *testing.T) {
	p := parse(t, `{"name":"p", "description":null, "by":"", "where":"", "expires":"1d 12h", "anyOf":[
		{"event":"A","arguments":{"a":9007199254740993,"b":2}}, {"event":"A","arguments":{ "b":2, "a":9007199254740993 }},
		{"event":"A","arguments":{},"where":"event.data.l.exists(x, x.lowerAscii().contains('a')) && event.data.?n.orValue(0) > 1"}, "A"]}`)
	equal(t, p.Sources, []Source{{"A", []byte(`{"a":9007199254740993,"b":2}`), "anyOf[0].event"}, {"A", []byte(`{}`), "anyOf[2].event"}})
	equal(t, p.Expiry(epoch), epoch.Add(36*time.Hour))
}

func FuzzParse(f *testing.F) {
	for fields := range mistakes {
		if len(fields) < 1000 {
			f.Add([]byte(`{"name":"p",` + fields + `}`))
		}
	}
	for seed := range uint64(20) {
		f.Add([]byte(newWorld(seed).document()))
	}
	f.Fuzz(func(t *testing.T, document []byte) {
		p, err := Parse(document)
		if _, ok := errors.AsType[*Mistake](err); ok {
			return
		}
		if err != nil {
			t.Fatal(err)
		}
		s := &story{t: t, Evaluator: New(p, "id", at(0))}
		s.event("", 1, `{"k":1,"v":1}`).gap("", 2, 3).event("", 4).restart(5).heartbeat(1e8).waits()
	})
}
