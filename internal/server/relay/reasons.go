package relay

import "github.com/mcpbridge/mcpbridge/internal/protocol/wire"

// These are the values of data.reason in the relay's errors. Programs act on them, so they never change.
const (
	reasonAgentSlow          = "agent_slow"
	reasonAgentUnreachable   = "agent_unreachable"
	reasonAlreadyInitialized = "already_initialized"
	reasonBusy               = "busy"
	reasonCancelled          = "cancelled"
	reasonDeclined           = "declined"
	reasonDraining           = "draining"
	reasonDuplicateID        = "duplicate_id"
	reasonForbidden          = "forbidden"
	reasonInputRefused       = "input_refused"
	reasonInvalidMessage     = "invalid_message"
	reasonInvalidParams      = "invalid_params"
	reasonInvalidState       = "invalid_state"
	reasonMissingCapability  = "missing_capability"
	reasonNoSession          = "no_session"
	reasonNotReadOnly        = "not_read_only"
	reasonSessionEnded       = "session_ended"
	reasonTooLarge           = "too_large"
	reasonTooManyInputs      = "too_many_inputs"
	reasonTooManyRounds      = "too_many_rounds"
	reasonUnauthorized       = "unauthorized"
	reasonUnknownPrompt      = "unknown_prompt"
	reasonUnknownResource    = "unknown_resource"
	reasonUnknownTask        = "unknown_task"
	reasonUnknownTool        = "unknown_tool"
	reasonUnsupported        = "unsupported"
	reasonUnsupportedVersion = "unsupported_version"
	reasonUntranslatable     = "untranslatable"
)

func badParams(format string, args ...any) *wire.Error {
	return wire.Errorf(wire.CodeInvalidParams, reasonInvalidParams, format, args...)
}
