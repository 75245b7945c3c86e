package wire

import (
	"errors"
	"fmt"
	"strconv"
)

// Error codes of JSON-RPC and MCP, and our own.
const (
	CodeParse             = -32700
	CodeInvalidRequest    = -32600
	CodeMethodNotFound    = -32601
	CodeInvalidParams     = -32602
	CodeResourceNotFound  = -32002 // before 2026-07-28
	CodeHeaderMismatch    = -32020
	CodeMissingCapability = -32021
	CodeVersion           = -32022
	CodeURLRequired       = -32042 // before 2026-07-28

	// CodeBridge is for a good request that could not be carried. MCP allows no new code from
	// -32000 to -32099, and JSON-RPC none down to -32768.
	CodeBridge = -31010
)

// Error is a JSON-RPC error of our own.
type Error struct {
	Code    int64
	Reason  string // a stable word, sent as data.reason
	Message string
	MayRun  bool   // the request may have reached its server: data.ran is "unknown" and not "no"
	Data    Object // further members of data
}

// Errorf returns an error for a request that did not run.
func Errorf(code int64, reason, format string, args ...any) *Error {
	return &Error{Code: code, Reason: reason, Message: fmt.Sprintf(format, args...)}
}

// Lostf returns an error for a request whose outcome is unknown.
func Lostf(reason, format string, args ...any) *Error {
	return &Error{
		Code: CodeBridge, Reason: reason, MayRun: true,
		Message: fmt.Sprintf(format, args...) + "; the outcome is unknown",
	}
}

// TooLarge is the error for a message past limit.
func TooLarge(limit int) *Error {
	size := fmt.Sprintf("%d bytes", limit)
	if limit%(1<<20) == 0 {
		size = fmt.Sprintf("%d MiB", limit>>20)
	}
	return Errorf(CodeInvalidRequest, ReasonTooLarge, "the message is larger than the limit of %s", size)
}

// UnknownMethod is the error for a method that is not served.
func UnknownMethod(method string) *Error {
	return Errorf(CodeMethodNotFound, ReasonUnknownMethod, "the method %s is not served here", Quote(method))
}

func (e *Error) Error() string { return e.Message }

// With adds a member to the error's data, and returns e.
func (e *Error) With(key string, value Raw) *Error {
	e.Data = e.Data.With(key, value)
	return e
}

// PeerError is the error object of a peer's response. It is passed on unchanged.
type PeerError Raw

func (e PeerError) Error() string {
	code, _ := Raw(e).Get("code").Int()
	return fmt.Sprintf("%s (code %d)", Raw(e).Get("message").Text(), code)
}

// Err returns the [PeerError] of a failed response, or nil.
func (m *Message) Err() error {
	if m.Error == nil {
		return nil
	}
	return PeerError(m.Error)
}

// ErrorCode returns the code of a failed response, or 0.
func (m *Message) ErrorCode() int64 {
	code, _ := m.Error.Get("code").Int()
	return code
}

// Failure returns err as a response that has no id yet.
func Failure(err error) *Message {
	if peer, ok := errors.AsType[PeerError](err); ok {
		return &Message{Error: Raw(peer)}
	}
	e, ok := errors.AsType[*Error](err)
	if !ok {
		e = Lostf(ReasonFailed, "%v", err)
	}
	ran := "no"
	if e.MayRun {
		ran = "unknown"
	}
	return &Message{Error: Object{
		{Key: "code", Value: Int(e.Code)},
		{Key: "message", Value: String(e.Message)},
		{Key: "data", Value: e.Data.WithText("reason", e.Reason).WithText("ran", ran).Raw()},
	}.Raw()}
}

// Quote makes a peer's text fit for a message or a log: quoted, escaped and short.
func Quote(s string) string {
	const most = 200
	if len(s) > most {
		return strconv.Quote(s[:most]) + "…"
	}
	return strconv.Quote(s)
}
