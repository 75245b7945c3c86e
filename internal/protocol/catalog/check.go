package catalog

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// fieldTypes are the fields that agents' SDKs decode. One of the wrong type fails their whole list.
var fieldTypes = map[string]func(wire.Raw) bool{
	"name": wire.Raw.IsString, "title": wire.Raw.IsString, "description": wire.Raw.IsString,
	"mimeType": wire.Raw.IsString, "size": wire.Raw.IsNumber,
	"inputSchema": wire.Raw.IsObject, "outputSchema": wire.Raw.IsObject, "_meta": wire.Raw.IsObject,
	"icons":     listOf("src"),
	"arguments": listOf("name"),
	"execution": decodes[struct{ TaskSupport string }],
	"annotations": decodes[struct {
		Title, LastModified                                          string
		ReadOnlyHint, DestructiveHint, IdempotentHint, OpenWorldHint bool
		Audience                                                     []string
		Priority                                                     float64
	}],
}

func decodes[T any](raw wire.Raw) bool { return json.Unmarshal(raw, new(T)) == nil }

// listOf returns a check for a list of objects, each of which has a string under key.
func listOf(key string) func(wire.Raw) bool {
	return func(raw wire.Raw) bool {
		return raw.IsArray() && !slices.ContainsFunc(raw.Items(), func(item wire.Raw) bool { return !item.Get(key).IsString() })
	}
}

// Check says why agents could not use an entry. It looks only for what is broken in every dialect
// of JSON Schema, since a tool that works directly must work through the bridge.
func Check(kind Kind, raw wire.Raw) error {
	entry := raw.Object()
	if entry.Get(kind.Key).Text() == "" || !entry.Get("name").IsString() {
		return fmt.Errorf("it has no %s", strings.Join(slices.Compact([]string{kind.Key, "name"}), " or no "))
	}
	for _, m := range entry {
		if fits := fieldTypes[m.Key]; fits != nil && m.Value.Exists() && !fits(m.Value) {
			return fmt.Errorf("its %s has the wrong type", m.Key)
		}
	}
	if kind != Tools {
		return nil
	}
	if entry.Get("inputSchema", "type").Text() != "object" {
		return errors.New(`its inputSchema must have "type":"object"`)
	}
	return cmp.Or(checkSchema("inputSchema", entry), checkSchema("outputSchema", entry))
}

func checkSchema(field string, tool wire.Object) error {
	if !tool.Get(field).Exists() {
		return nil
	}
	// It is decoded once, so that the walk is linear in the schema's size whatever its depth.
	var root map[string]any
	decoder := json.NewDecoder(bytes.NewReader(tool.Get(field)))
	decoder.UseNumber()
	if err := decoder.Decode(&root); err != nil {
		return fmt.Errorf("%s: %w", field, err)
	}
	if required := tool.Get(field, "required"); required != nil && (!required.IsArray() || !decodes[[]string](required)) {
		return fmt.Errorf("%s.required must be a list of names", field)
	}
	if err := walkSchema(root, root); err != nil {
		return fmt.Errorf("%s: %w", field, err)
	}
	return nil
}

var (
	schemaTypes = []any{"object", "array", "string", "number", "integer", "boolean", "null"}
	schemaMaps  = []string{"properties", "patternProperties", "$defs", "definitions"}
	subschemas  = []string{"items", "prefixItems", "additionalProperties", "allOf", "anyOf", "oneOf", "not", "if", "then", "else"}
)

// walkSchema checks node and the schemas within it. References are resolved against root.
func walkSchema(root map[string]any, node any) error {
	schema, ok := node.(map[string]any)
	if _, isBool := node.(bool); !ok && !isBool {
		return errors.New("a schema must be an object or a boolean")
	}
	if id, _ := schema["$id"].(string); id != "" && id[0] != '#' {
		root = schema
	}
	for _, name := range each(schema["type"]) {
		if text, _ := name.(string); !slices.Contains(schemaTypes, any(text)) {
			return fmt.Errorf("%s is not a type", wire.Quote(fmt.Sprint(name)))
		}
	}
	if ref, _ := schema["$ref"].(string); strings.HasPrefix(ref, "#/") && !resolves(root, ref[2:]) {
		return fmt.Errorf("the $ref %s points at nothing", wire.Quote(ref))
	}
	var children []any
	for _, key := range subschemas {
		children = append(children, each(schema[key])...)
	}
	for _, key := range schemaMaps {
		members, ok := schema[key].(map[string]any)
		if _, present := schema[key]; present && !ok {
			return fmt.Errorf("%s must be an object", key)
		}
		for _, name := range slices.Sorted(maps.Keys(members)) {
			children = append(children, members[name])
		}
	}
	for _, child := range children {
		if err := walkSchema(root, child); err != nil {
			return err
		}
	}
	return nil
}

// each lists the values of a keyword that takes one or several.
func each(v any) []any {
	if list, ok := v.([]any); ok || v == nil {
		return list
	}
	return []any{v}
}

var pointerEscapes = strings.NewReplacer("~1", "/", "~0", "~")

// resolves reports whether a JSON pointer, given without its leading "#/", leads to a value.
func resolves(node any, pointer string) bool {
	for step := range strings.SplitSeq(pointer, "/") {
		if unescaped, err := url.PathUnescape(step); err == nil {
			step = unescaped
		}
		object, _ := node.(map[string]any)
		list, _ := node.([]any)
		node = object[pointerEscapes.Replace(step)]
		if i, err := strconv.Atoi(step); err == nil && i >= 0 && i < len(list) {
			node = list[i]
		}
	}
	return node != nil
}
