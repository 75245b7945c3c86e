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

// state is what a stateless agent holds for us between two rounds of a call.
type state struct {
	Expires int64          `json:"expires"`
	Parked  string         `json:"parked,omitempty"` // the call waits here, in flight at a stateful host
	Node    string         `json:"node,omitempty"`   // on this node of a cluster;
	Host    ident.Identity `json:"host,omitzero"`    // else it is made anew at this instance,
	Own     *string        `json:"own,omitempty"`    // with the host's own requestState,
	Visits  []string       `json:"visits,omitempty"` // or once these URL elicitations are accepted

	Arguments string `json:"arguments,omitempty"` // a digest of those that a parked call runs with
}

// argumentsDigest is the same for a request's arguments however an agent encodes them again.
func argumentsDigest(m *wire.Message) string {
	arguments := map[string]any{}
	_ = json.Unmarshal(m.Body.Get("arguments").Object().Raw(), &arguments) // only a number out of range is left out
	return digest("arguments", string(wire.Marshal(arguments)))
}

// takesInput reports whether a request may be answered with input_required.
func takesInput(method string) bool {
	return method == wire.MethodCallTool || method == wire.MethodGetPrompt || method == wire.MethodRead
}

// binding is what must be the same in each round of a call.
func (x *Exchange) binding(m *wire.Message) string {
	return x.caller.Owner() + "\x00" + x.view.Host + "\x00" + m.Method + "\x00" + subjectOf(m).name
}

// sealer signs states with a key of the tenant's, which lasts as long as the process or the cluster.
type sealer struct{ key []byte }

func newSealer(c Config) sealer {
	return sealer{[]byte("state\x00" + cmp.Or(c.Secret, rand.Text()+rand.Text()) + "\x00" + c.Tenant)}
}

// ParkedAt returns the node on which a request says that its call waits, or the empty string. That node checks it.
func (r *Relay) ParkedAt(m *wire.Message) string {
	sealed := m.Body.Get("requestState")
	if sealed == nil {
		return ""
	}
	var st state
	payload, _, _ := strings.Cut(sealed.Text(), ".")
	if text, err := base64.RawURLEncoding.DecodeString(payload); err != nil || json.Unmarshal(text, &st) != nil {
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
	return wire.Errorf(wire.CodeInvalidParams, "invalid_state", "the requestState is not valid: %s", why)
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
			return nil, wire.Errorf(wire.CodeBridge, "declined", "the host needs the user to visit a URL first, which was not accepted")
		}
	}
	if st.Visits != nil {
		m.Body = m.Body.Without("inputResponses")
	}
	return m, nil
}
