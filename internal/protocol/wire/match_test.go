package wire_test

import (
	"testing"

	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

func TestArgumentEqualsAFieldHoweverItIsWritten(t *testing.T) {
	for pair, want := range map[[2]string]bool{
		{`2.0`, `2`}: true, {`1e-06`, `0.000001`}: true, {`"\u0061"`, `"a"`}: true, {`{"a":[1], "b":true}`, `{"b":true,"a":[1]}`}: true,
		{`9007199254740993`, `9007199254740992`}: false, {`"1"`, `1`}: false, {`2.5`, `2`}: false, {`true`, `false`}: false,
	} {
		if wire.SameJSON(wire.Raw(pair[0]), wire.Raw(pair[1])) != want {
			t.Errorf("%s and %s: want %v", pair[0], pair[1], want)
		}
	}
}
