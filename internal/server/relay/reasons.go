package relay

import "github.com/mcpbridge/mcpbridge/internal/protocol/wire"

func badParams(format string, args ...any) *wire.Error {
	return wire.Errorf(wire.CodeInvalidParams, wire.ReasonInvalidParams, format, args...)
}
