// Package schema checks values against JSON Schemas that come from peers. Such a schema can reach
// no file or address, and cannot make a check take unbounded time. Begin at [Compile].
package schema

import (
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"sync"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

const (
	// MaxSize is the largest schema, in bytes.
	MaxSize = 128 << 10
	// MaxSteps is how many references one check may follow.
	MaxSteps = 100_000

	stepFormat = "mcpbridge-step"
	location   = "mem:///schema"
)

var errTooCostly = fmt.Errorf("checking it follows more references than the limit of %d", MaxSteps)

// Schema is a compiled schema. It is safe for concurrent use. A nil one accepts everything.
type Schema struct {
	mu       sync.Mutex
	compiled *jsonschema.Schema
	steps    int
}

// Checker is [Compile] for a caller that needs only the schema's Check.
func Checker(raw wire.Raw) (check func(value wire.Raw) error, err error) {
	s, err := Compile(raw)
	return s.Check, err
}

// Compile prepares a schema for checks. It returns nil for an absent one.
func Compile(raw wire.Raw) (s *Schema, err error) {
	if !raw.Exists() {
		return nil, nil
	}
	if len(raw) > MaxSize {
		return nil, fmt.Errorf("it is larger than the limit of %d KiB", MaxSize>>10)
	}
	var document any
	if err := json.Unmarshal(raw, &document); err != nil {
		return nil, err
	}
	s = &Schema{}
	c := jsonschema.NewCompiler()
	c.UseLoader(jsonschema.SchemeURLLoader{})
	c.UseRegexpEngine(lenientRegexp)
	c.AssertFormat()
	c.RegisterFormat(&jsonschema.Format{Name: stepFormat, Validate: s.stepLocked})
	countReferences(document, func(format string) { // The schema's own formats stay mere annotations.
		c.RegisterFormat(&jsonschema.Format{Name: format, Validate: func(any) error { return nil }})
	})
	if err := c.AddResource(location, document); err != nil {
		return nil, err
	}
	s.compiled, err = c.Compile(location)
	if err != nil {
		return nil, brief(err)
	}
	return s, nil
}

// lenientRegexp lets every text match a pattern that needs backtracking, which Go does not have.
func lenientRegexp(pattern string) (jsonschema.Regexp, error) {
	if re, err := regexp.Compile(pattern); err == nil {
		return re, nil
	}
	return regexp.MustCompile(""), nil
}

// countReferences rewrites a schema so that following a reference counts as a step, and calls found
// with each format that the schema names. A few nested references can cost exponential time, and the
// library has no budget. A format is the only hook that it calls before it follows a reference.
func countReferences(node any, found func(format string)) {
	list, _ := node.([]any)
	for _, item := range list {
		countReferences(item, found)
	}
	object, _ := node.(map[string]any)
	for _, value := range object { // Any part of the document can be the target of a reference.
		countReferences(value, found)
	}
	if format, ok := object["format"].(string); ok && format != stepFormat {
		found(format)
	}
	if !hasReference(object) {
		return
	}
	object["format"] = stepFormat
	if target, ok := object["$ref"].(string); ok { // Draft 7 ignores what stands beside $ref, so it moves into allOf.
		all, _ := object["allOf"].([]any)
		object["allOf"] = append(all, map[string]any{"$ref": target})
		delete(object, "$ref")
	}
}

func hasReference(object map[string]any) bool {
	for _, key := range []string{"$ref", "$dynamicRef", "$recursiveRef"} {
		if _, ok := object[key].(string); ok {
			return true
		}
	}
	return false
}

// stepLocked counts one reference. The library calls it during Check, which holds the lock.
func (s *Schema) stepLocked(any) error {
	s.steps++
	if s.steps > MaxSteps {
		panic(errTooCostly) // An error would only send the check down the next branch. Check recovers.
	}
	return nil
}

// Check says where value does not fit.
func (s *Schema) Check(value wire.Raw) (err error) {
	if s == nil {
		return nil
	}
	var decoded any
	if err := json.Unmarshal(value, &decoded); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%v", cause)
		}
	}()
	s.steps = 0
	if err := s.compiled.Validate(decoded); err != nil {
		return brief(err)
	}
	return nil
}

// brief returns the first cause of an error of the library, on one short line.
func brief(err error) error {
	if invalid, ok := errors.AsType[*jsonschema.SchemaValidationError](err); ok {
		err = invalid.Err
	}
	if invalid, ok := errors.AsType[*jsonschema.ValidationError](err); ok {
		for len(invalid.Causes) > 0 {
			invalid = invalid.Causes[0]
		}
		err = invalid
	}
	text := strings.Join(strings.Fields(strings.ReplaceAll(err.Error(), location, "")), " ")
	return errors.New(strings.ToValidUTF8(text[:min(len(text), 300)], ""))
}
