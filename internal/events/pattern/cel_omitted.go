//go:build mcpbridge_omit_cel

package pattern

import "errors"

// compile fails in a program that is built without CEL. Patterns with no where and no by still work.
func compile(string, scope, bool) (*expression, error) {
	return nil, errors.New("cannot be used, since this program was built with the tag mcpbridge_omit_cel")
}
