package wire

import (
	"encoding/json"
	"testing"
)

func TestObjectKeepsItsNullsThroughJSON(t *testing.T) {
	const text = `{"Some":{"a":null,"b":9007199254740993},"None":null}`
	var value struct{ Some, None Object }
	if err := json.Unmarshal([]byte(text), &value); err != nil || value.None != nil || string(Marshal(value)) != text {
		t.Fatalf("got %s, %v", Marshal(value), err)
	}
}
