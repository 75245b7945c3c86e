package relay

import (
	"cmp"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"strings"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/core/hostconn"
	"github.com/mcpbridge/mcpbridge/internal/protocol/ident"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// state is the requestState that a stateless agent holds for us between two rounds of a call.
type state struct {
	Expires int64 `json:"expires"`

	// These are set if the call is parked, and so still in flight at a stateful host.
	Parked    string `json:"parked,omitempty"`    // its ID among the parked calls
	Node      string `json:"node,omitempty"`      // the node of a cluster on which it is parked
	Arguments string `json:"arguments,omitempty"` // a digest of the arguments that it runs with

	// These are set if the next round is a new request to the host.
	Host   ident.Identity `json:"host,omitzero"`    // the instance that must get it
	Own    *string        `json:"own,omitempty"`    // the host's own requestState
	Visits []string       `json:"visits,omitempty"` // the URL elicitations that must have been accepted
}

// earlierRound returns the state that the request brings from an earlier round, or nil if this is the first.
func (x *Exchange) earlierRound() (*state, error) {
	sealed := x.request.Body.Get("requestState")
	if !sealed.Exists() || !takesInput(x.request.Method) {
		return nil, nil
	}
	return x.relay.sealer.open(x.binding(), sealed.Text())
}

// argumentsDigest is the same for a request's arguments however an agent encodes them again.
func argumentsDigest(m *wire.Message) string {
	arguments := map[string]any{}
	_ = json.Unmarshal(m.Body.Get("arguments").Object().Raw(), &arguments) // This fails only for a number out of range, which is left out.
	return digest("arguments", string(wire.Marshal(arguments)))
}

// takesInput reports whether a request may be answered with input_required.
func takesInput(method string) bool {
	return method == wire.MethodCallTool || method == wire.MethodGetPrompt || method == wire.MethodRead
}

// binding returns what must be the same in each round of a call: the caller, the endpoint and the target.
func (x *Exchange) binding() string {
	return x.caller.Owner() + "\x00" + x.view.Host + "\x00" + x.request.Method + "\x00" + x.target.name
}

// sealer signs states with a key of the tenant's, which lasts as long as the process or the cluster.
type sealer struct{ key []byte }

func newSealer(c Config) sealer {
	return sealer{[]byte("state\x00" + cmp.Or(c.Secret, rand.Text()+rand.Text()) + "\x00" + c.Tenant)}
}

// ParkedAt returns the node on which a request says that its call is parked, or the empty string.
// The signature is not checked here, but on that node.
func (r *Relay) ParkedAt(m *wire.Message) string {
	sealed := m.Body.Get("requestState")
	if sealed == nil {
		return ""
	}
	var st state
	payload, _, _ := strings.Cut(sealed.Text(), ".")
	text, err := base64.RawURLEncoding.DecodeString(payload)
	if err != nil || json.Unmarshal(text, &st) != nil {
		return ""
	}
	return st.Node
}

func (s sealer) sign(binding, payload string) string {
	mac := hmac.New(sha256.New, s.key)
	mac.Write([]byte(payload + "." + binding))
	return base64.RawURLEncoding.EncodeToString(mac.Sum(nil))
}

func (s sealer) seal(binding string, st state) wire.Raw {
	st.Expires = time.Now().Add(hostconn.AnswerTimeout).Unix()
	payload := base64.RawURLEncoding.EncodeToString(wire.Marshal(st))
	return wire.String(payload + "." + s.sign(binding, payload))
}

func (s sealer) open(binding, sealed string) (*state, error) {
	payload, signature, _ := strings.Cut(sealed, ".")
	text, err := base64.RawURLEncoding.DecodeString(payload)
	var st state
	if err != nil || !hmac.Equal([]byte(signature), []byte(s.sign(binding, payload))) || json.Unmarshal(text, &st) != nil {
		return nil, badState("it was not issued to this caller for this request, or the bridge has restarted")
	}
	if time.Now().Unix() > st.Expires {
		return nil, badState("it has expired, after " + hostconn.AnswerTimeout.String())
	}
	return &st, nil
}

func badState(why string) error {
	return wire.Errorf(wire.CodeInvalidParams, wire.ReasonInvalidState, "the requestState is not valid: %s", why)
}

// restore returns the next round's request as the host expects it.
func (st *state) restore(m *wire.Message) (*wire.Message, error) {
	m = m.Copy()
	m.Body = m.Body.Without("requestState")
	if st.Own != nil {
		m.Body = m.Body.With("requestState", wire.String(*st.Own))
	}
	for _, key := range st.Visits {
		if m.Body.Get("inputResponses", key, "action").Text() != "accept" {
			return nil, wire.Errorf(wire.CodeBridge, wire.ReasonDeclined, "the host needs the user to visit a URL first, which was not accepted")
		}
	}
	if st.Visits != nil {
		m.Body = m.Body.Without("inputResponses")
	}
	return m, nil
}
