// Package hostconn is the bridge's end of one host's socket.
//
// [Local] runs the socket: the handshake (local.go), the cached lists (lists.go) and the calls in flight
// (call.go). inbound.go decides which agent gets each message that the host sends, and never guesses. The
// rest of the bridge sees a host as [Attached], whether its socket is on this node or another.
package hostconn

import (
	"context"
	"fmt"

	"github.com/mcpbridge/mcpbridge/internal/protocol/catalog"
	"github.com/mcpbridge/mcpbridge/internal/protocol/ident"
	"github.com/mcpbridge/mcpbridge/internal/protocol/rpc"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// Attached is an attached host, on this node or on another. It is safe for concurrent use.
type Attached struct {
	*About
	Conn
	// Socket names it in the cluster.
	Socket string
}

// About is what a host has said of itself.
type About struct {
	ident.Labels
	// Server is set before the host is listed.
	Server *rpc.Server
}

func (a *About) String() string { return fmt.Sprintf("host %q", a.Name) }

// Offers reports whether the host announced a capability, or a flag within one.
func (a *About) Offers(path ...string) bool {
	if path[0] == catalog.Events.Capability {
		path = append([]string{"extensions", wire.ExtensionEvents}, path[1:]...)
	}
	value := a.Server.Capabilities.Get(path...)
	return value.IsObject() || value.IsTrue()
}

// Conn reaches a host. The methods of [Local] document the contract.
type Conn interface {
	Start(ctx context.Context, caller *Caller, m *wire.Message) (Call, error)
	Notify(caller *Caller, m *wire.Message)
	Subscribe(ctx context.Context, caller *Caller, uri string, updated func(*wire.Message)) (stop func(), err error)
	RootsChanged(agent Agent)
	OwnsTask(ctx context.Context, caller *Caller, id string) bool
	RequestEvents(ctx context.Context, method string, params wire.Object, session string) (*wire.Message, error)
	StreamEvents(ctx context.Context, params wire.Object, session string) (Call, error)
	Cached(kind catalog.Kind) *catalog.List
	List(ctx context.Context, kind catalog.Kind) *catalog.List
	Frozen() bool
	Gone() bool
	Done() <-chan struct{}
}

// Call is a request in flight. It must be read to its response, or cancelled.
type Call interface {
	// Next waits for what the host sends next. If ctx ends first, the call is cancelled.
	Next(ctx context.Context) (Delivery, error)
	// Waiting returns what Next would, if that need not wait.
	Waiting() (Delivery, bool)
	// Cancel withdraws the call, if it is still in flight. It must not be read afterwards.
	Cancel(cause error)
}

// Delivery is something that a host sent for an agent.
type Delivery struct {
	// Message is a notification, a request, or the response that ends a call.
	Message *wire.Message
	// Question is set for a request.
	Question Question
}

// Question is a request of a host to an agent, such as sampling or elicitation.
type Question interface {
	// Context ends when the question is answered, withdrawn or too old, or its host has left.
	Context() context.Context
	// Answer sends the host a response, unless the question is over.
	Answer(response *wire.Message)
}

// Refuse answers a question with an error. It does nothing for any other delivery.
func (e Delivery) Refuse(err error) {
	if e.Question != nil {
		e.Question.Answer(wire.Failure(err))
	}
}

// ErrMoved is the error of a request that was not sent because the routing has changed. The request can be
// routed again.
var ErrMoved = wire.Errorf(wire.CodeBridge, wire.ReasonNotConnected, "the host has left, or no longer serves this session")

// Do makes a call and waits for its response. Anything else that the host sends meanwhile goes to the
// caller's agent, as if it were sent outside a call.
func (h *Attached) Do(ctx context.Context, caller *Caller, m *wire.Message) (*wire.Message, error) {
	call, err := h.Start(ctx, caller, m)
	for err == nil {
		var e Delivery
		e, err = call.Next(ctx)
		if err != nil {
			break
		}
		if e.Message.IsResponse() {
			return e.Message, e.Message.Err()
		}
		h.tell(caller, e)
	}
	return nil, err
}

func (h *Attached) tell(caller *Caller, e Delivery) {
	if caller.Agent != nil {
		caller.Agent.Tell(h, e)
	} else {
		e.Refuse(ErrAgentLeft)
	}
}
