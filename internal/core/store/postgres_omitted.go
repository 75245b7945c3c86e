//go:build mcpbridge_omit_postgres

package store

import (
	"context"
	"errors"
)

// OpenPostgres fails in a program that is built without its driver.
func OpenPostgres(context.Context, string) (*DB, error) {
	return nil, errors.New("this program cannot use PostgreSQL, since it was built with the tag mcpbridge_omit_postgres")
}
