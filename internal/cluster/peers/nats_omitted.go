//go:build mcpbridge_omit_nats

package peers

import (
	"errors"
	"log/slog"
)

// DialNATS fails in a program that is built without NATS.
func DialNATS(_, _ string, _ *slog.Logger) (Bus, error) {
	return nil, errors.New("this program cannot join a cluster, since it was built with the tag mcpbridge_omit_nats")
}
