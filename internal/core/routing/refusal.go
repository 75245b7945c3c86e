package routing

import (
	"errors"
	"io"

	"github.com/mcpbridge/mcpbridge/internal/core/access"
	"github.com/mcpbridge/mcpbridge/internal/core/activity"
	"github.com/mcpbridge/mcpbridge/internal/protocol/ident"
	"github.com/mcpbridge/mcpbridge/internal/protocol/rpc"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// CheckName says why no socket could have this name, if so.
func (t *Table) CheckName(name string) error {
	if err := ident.CheckName(name); err != nil {
		return err
	}
	t.mu.RLock()
	defer t.mu.RUnlock()
	return t.checkFreeLocked(name)
}

// refused tells the console of a host that was never listed. Admitted means that its handshake had begun.
func (t *Table) refused(host ident.Labels, cause error, admitted bool) {
	r := activity.Refusal{Who: "Host " + wire.Quote(host.Name), User: host.User, Message: cause.Error()}
	limit, full := errors.AsType[*wire.Error](cause)
	switch {
	case errors.Is(cause, ErrClosed), errors.Is(cause, io.EOF):
		return
	case errors.Is(cause, ErrReserved):
		r.Reason = "reserved_name"
		r.Cure = "Give the host another name. This one is the bridge's own, a mounted server's, or held by --reserve."
	case full && !admitted:
		r.Reason, r.Cure = limit.Reason, "Close some hosts, or raise the limit. This one will dial again."
	case errors.Is(cause, access.ErrSession), errors.Is(cause, ErrTaken):
		r.Reason, r.Cure = "forbidden", "Give the host a token for those sessions, or have it claim only its own."
	case errors.Is(cause, rpc.ErrNoRevision):
		r.Reason, r.Cure = "no_revision", "Update the host's MCP library, or leave out the revision that it asks for."
	case admitted:
		r.Reason, r.Cure = "handshake", "The host must answer initialize and stay connected. Look at its own log."
	default:
		r.Reason, r.Cure = "bad_host", "Correct what the host says of itself when it dials."
	}
	t.config.Activity.Refuse(r)
}
