package catalog

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

const headerKeyword = "x-mcp-header"

var (
	// headerName is a token of RFC 9110.
	headerName = regexp.MustCompile("^[0-9A-Za-z!#$%&'*+.^_`|~-]+$")
	// namedSchemas are the keywords of JSON Schema, other than "properties", whose keys are names and not keywords.
	namedSchemas = []string{"patternProperties", "dependentSchemas", "$defs", "definitions"}
	// instanceData are the keywords whose values are data, in which no key is a keyword.
	instanceData = []string{"const", "default", "enum", "examples"}
)

// CheckHeaders says why a tool's x-mcp-header annotations break the rules of 2026-07-28, if they do.
// A client on HTTP must then leave the tool out.
func CheckHeaders(tool wire.Raw) error {
	schema := tool.Get("inputSchema")
	if !bytes.Contains(schema, []byte(headerKeyword)) {
		return nil
	}
	var root any
	decoder := json.NewDecoder(bytes.NewReader(schema))
	decoder.UseNumber()
	if err := decoder.Decode(&root); err != nil {
		return err
	}
	return usedHeaders{}.check(root, true)
}

// usedHeaders is the set of header names that a schema has used so far, in lower case.
type usedHeaders map[string]bool

// check walks a part of a schema. It is reachable if only "properties" keys lead to it from the root.
func (used usedHeaders) check(node any, reachable bool) error {
	if list, ok := node.([]any); ok {
		return used.checkEach(list, false)
	}
	schema, _ := node.(map[string]any)
	for _, keyword := range slices.Sorted(maps.Keys(schema)) {
		var err error
		switch value := schema[keyword]; {
		case keyword == headerKeyword:
			err = used.add(value, schema["type"], reachable)
		case keyword == "properties", slices.Contains(namedSchemas, keyword):
			members, _ := value.(map[string]any)
			var schemas []any
			for _, name := range slices.Sorted(maps.Keys(members)) {
				schemas = append(schemas, members[name])
			}
			err = used.checkEach(schemas, reachable && keyword == "properties")
		case !slices.Contains(instanceData, keyword):
			err = used.check(value, false)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (used usedHeaders) checkEach(nodes []any, reachable bool) error {
	for _, node := range nodes {
		if err := used.check(node, reachable); err != nil {
			return err
		}
	}
	return nil
}

// add checks one annotation, given the type of the property that it stands on.
func (used usedHeaders) add(annotation, propertyType any, reachable bool) error {
	name, _ := annotation.(string)
	switch {
	case !headerName.MatchString(name):
		return fmt.Errorf("its x-mcp-header %s is not the name of an HTTP header", wire.Quote(fmt.Sprint(annotation)))
	case used[strings.ToLower(name)]:
		return fmt.Errorf("its x-mcp-header %s is used twice", wire.Quote(name))
	case !reachable:
		return errors.New(`it has an x-mcp-header that is not reached by "properties" keys alone`)
	case !fitsHeader(propertyType):
		return fmt.Errorf("its x-mcp-header %s is on an argument that is not a string, an integer or a boolean", wire.Quote(name))
	}
	used[strings.ToLower(name)] = true
	return nil
}

// fitsHeader reports whether the value of a "type" keyword is a primitive type, perhaps along with null.
func fitsHeader(propertyType any) bool {
	types, isList := propertyType.([]any)
	if !isList {
		types = []any{propertyType}
	}
	fits := false
	for _, each := range types {
		switch each {
		case "string", "integer", "boolean":
			fits = true
		case "null":
		default:
			return false
		}
	}
	return fits
}
