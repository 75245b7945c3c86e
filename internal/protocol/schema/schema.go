// Package schema checks values against JSON Schemas that come from peers. Such a schema can reach
// no file or address, and cannot make a check run away.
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

// Schema is safe for concurrent use. A nil one accepts everything.
type Schema struct {
	mu       sync.Mutex
	compiled *jsonschema.Schema
	steps    int
}

// Compile returns nil for an absent schema.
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
	c.RegisterFormat(&jsonschema.Format{Name: stepFormat, Validate: s.step})
	meter(document, func(format string) { // the schema's own formats stay mere annotations
		c.RegisterFormat(&jsonschema.Format{Name: format, Validate: func(any) error { return nil }})
	})
	if err := c.AddResource(location, document); err != nil {
		return nil, err
	}
	if s.compiled, err = c.Compile(location); err != nil {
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

// meter makes each reference count a step. The library has no budget of its own, and a few nested
// references can cost exponential time; a format is the one hook that it calls before following one.
func meter(node any, found func(format string)) {
	list, _ := node.([]any)
	for _, item := range list {
		meter(item, found)
	}
	object, _ := node.(map[string]any)
	for _, value := range object { // whatever its key: any part of the document can be a reference's target
		meter(value, found)
	}
	if format, ok := object["format"].(string); ok && format != stepFormat {
		found(format)
	}
	if !ref(object) {
		return
	}
	object["format"] = stepFormat
	if target, ok := object["$ref"].(string); ok { // draft 7 ignores what stands beside it
		all, _ := object["allOf"].([]any)
		object["allOf"] = append(all, map[string]any{"$ref": target})
		delete(object, "$ref")
	}
}

func ref(object map[string]any) bool {
	for _, key := range []string{"$ref", "$dynamicRef", "$recursiveRef"} {
		if _, ok := object[key].(string); ok {
			return true
		}
	}
	return false
}

func (s *Schema) step(any) error {
	if s.steps++; s.steps > MaxSteps {
		panic(errTooCostly) // an error would only send the check down the next branch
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

// brief keeps the first cause, on one short line.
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
