package pattern

import (
	"fmt"
	"strings"
	"testing"
)

func TestAShortcutAnswersAsCELDoes(t *testing.T) {
	values := strings.Fields(
		`"a" "b" "\u0061" "é" "<" "" "1" "true" 0 -0 1 1.0 1e0 -2 9007199254740993 18446744073709551615 true false null [1] {"y":1}`,
	)
	payloads := []string{`{}`}
	for _, value := range values {
		payloads = append(payloads, `{"x":`+value+`}`)
	}
	texts := []string{"event.data.x", "event.data.x.y == 1", "has(event.data.x)", "event.data.x == 1 && a.data.x != 'a' && 0 < event.data.x"}
	for _, op := range strings.Fields("== != < <= > >=") {
		for _, other := range strings.Fields("a.data.x 'a' 'é' '<' 1 1.0 true null") {
			texts = append(texts, "event.data.x "+op+" "+other)
		}
	}
	answered := 0
	for _, text := range texts {
		quick, err := compile(text, scope{"a": {{}}}, true)
		equal(t, err, nil)
		slow, in := &expression{program: quick.program}, &variables{sources: []Source{{}}}
		for _, first := range payloads {
			for _, second := range payloads {
				in.of(&heldEvent{data: []byte(first)}, &binding{name: "a", event: &heldEvent{data: []byte(second)}})
				answer := func(x *expression) string {
					holds, fault := x.test(in)
					key, keyFault := x.key(in)
					return fmt.Sprint(text, first, second, holds, fault, key, keyFault)
				}
				equal(t, answer(quick), answer(slow))
				if _, ok := compare(quick.comparisons, in); ok {
					answered++
				}
			}
		}
	}
	equal(t, answered > 1000, true)
}
