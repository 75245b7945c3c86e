package schema

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

func TestValuesAreCheckedInEachDialect(t *testing.T) {
	for _, dialect := range []string{"http://json-schema.org/draft-07/schema#", "https://json-schema.org/draft/2020-12/schema"} {
		s, err := Compile(wire.Raw(`{"$schema":"` + dialect + `","definitions":{"n":{"type":"integer"}},"properties":{
			"n":{"$ref":"#/definitions/n"},"child":{"$ref":"#"},"mail":{"format":"email"},"word":{"pattern":"^(?!x)"}}}`))
		if err != nil {
			t.Fatal(err)
		}
		if err := s.Check(wire.Raw(`{"child":{"n":1},"mail":"not one","word":"y"}`)); err != nil {
			t.Error(err)
		}
		if err := s.Check(wire.Raw(`{"child":{"n":"1"}}`)); !strings.Contains(fmt.Sprint(err), "/child/n") {
			t.Errorf("got %v", err)
		}
	}
}

func TestSchemaCannotReadAFileOrRunAway(t *testing.T) {
	file := filepath.Join(t.TempDir(), "other.json")
	if err := os.WriteFile(file, []byte(`{}`), 0o600); err != nil {
		t.Fatal(err)
	}
	if _, err := Compile(wire.Raw(`{"$ref":"file://` + file + `"}`)); err == nil {
		t.Error("a file was read")
	}
	doubling := `"d60":{}`
	for i := range 60 {
		doubling += fmt.Sprintf(`,"d%d":{"allOf":[{"$ref":"#/$defs/d%d"},{"$ref":"#/$defs/d%[2]d"}]}`, i, i+1)
	}
	for _, text := range []string{`{"$ref":"#"}`, `{"$defs":{` + doubling + `},"$ref":"#/$defs/d0"}`} {
		s, err := Compile(wire.Raw(text))
		if err == nil {
			err = s.Check(wire.Empty)
		}
		if err == nil {
			t.Errorf("%.40s was checked to its end", text)
		}
	}
}
