// Package ident checks the names and IDs that hosts and agents give for themselves. [Labels] holds a host's, and
// converts them to and from the query of /attach.
package ident

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// Limits.
const (
	MaxName     = 32
	MaxText     = 256 // bytes of a session ID, an instance or a title
	MaxLocation = 4096
	MaxClaims   = 1000
)

var hostName = regexp.MustCompile(fmt.Sprintf(`^[a-z0-9-]{1,%d}$`, MaxName))

// Labels is what a host says of itself when it dials.
type Labels struct {
	Name     string
	Location string
	Instance string
	Title    string
	Protocol string // the revision to open it with; empty to find out
	Notices  string `json:",omitempty"` // NoNotices, or empty to get them
	Meta     string `json:",omitempty"` // WithAgent, or empty for only the usual keys of _meta
	// User makes the host personal. It comes from the host's credential, and never from its query.
	User string `json:",omitempty"`
}

const (
	// NoNotices asks the bridge not to send its own notifications, which an SDK may warn of.
	NoNotices = "none"
	// WithAgent asks for the name of the agent in each call.
	WithAgent = "agent"
)

// Identity is the same for all sockets of one host instance.
type Identity struct {
	Name, Location, Instance string
	User                     string `json:",omitempty"`
}

// Identity returns the host's identity.
func (h Labels) Identity() Identity { return Identity{h.Name, h.Location, h.Instance, h.User} }

// Check says why a host cannot attach as it describes itself, if so.
func (h Labels) Check() error {
	if h.Notices != "" && h.Notices != NoNotices {
		return errors.New("notices can only be " + NoNotices)
	}
	if h.Meta != "" && h.Meta != WithAgent {
		return errors.New("meta can only be " + WithAgent)
	}
	if h.Protocol != "" && !slices.Contains(wire.Revisions, h.Protocol) {
		return fmt.Errorf("the protocol must be one of %s", strings.Join(wire.Revisions, ", "))
	}
	return cmp.Or(CheckName(h.Name), CheckLocation(h.Location),
		CheckInstance(h.Instance), checkText("a title", h.Title, MaxText))
}

// Query returns the query of /attach. Sessions is nil if the host has never claimed any.
func (h Labels) Query(sessions []string) url.Values {
	query := url.Values{"session": sessions}
	if sessions != nil && len(sessions) == 0 {
		query.Set("session", "")
	}
	for key, value := range h.fields() {
		if *value != "" {
			query.Set(key, *value)
		}
	}
	return query
}

// FromQuery undoes [Labels.Query].
func FromQuery(query url.Values) (h Labels, sessions []string) {
	for key, value := range h.fields() {
		*value = query.Get(key)
	}
	return h, query["session"]
}

func (h *Labels) fields() map[string]*string {
	return map[string]*string{
		"name": &h.Name, "location": &h.Location, "instance": &h.Instance, "title": &h.Title, "protocol": &h.Protocol,
		"notices": &h.Notices, "meta": &h.Meta,
	}
}

// CheckName says what is wrong with a host's name, if anything.
func CheckName(name string) error {
	if !hostName.MatchString(name) {
		return fmt.Errorf("a host name is 1 to %d characters of a-z, 0-9 and -, which %s is not", MaxName, wire.Quote(name))
	}
	return nil
}

// CheckSession says what is wrong with a session ID, if anything.
func CheckSession(id string) error { return checkText("a session ID", id, MaxText) }

// CheckTenant says what is wrong with a tenant's name, if anything.
func CheckTenant(name string) error {
	if name == "" {
		return errors.New("a tenant needs a name")
	}
	return checkText("a tenant's name", name, MaxText)
}

// CheckEventName says what is wrong with the name of an event type, if anything.
func CheckEventName(name string) error {
	if name == "" {
		return errors.New("an event type needs a name")
	}
	return checkText("an event type's name", name, MaxText)
}

// CheckInstance says what is wrong with an instance, if anything.
func CheckInstance(instance string) error { return checkText("an instance", instance, MaxText) }

// CheckLocation says what is wrong with a location, if anything.
func CheckLocation(location string) error { return checkText("a location", location, MaxLocation) }

// CheckClaims says why a host cannot claim these sessions, if so.
func CheckClaims(sessions []string) error {
	if len(sessions) > MaxClaims {
		return fmt.Errorf("a host may claim at most %d sessions", MaxClaims)
	}
	for _, id := range sessions {
		if err := CheckSessionKey(id); err != nil {
			return err
		}
	}
	return nil
}

func checkText(what, text string, limit int) error {
	if len(text) > limit {
		return fmt.Errorf("%s is longer than the limit of %d bytes", what, limit)
	}
	if !utf8.ValidString(text) || strings.ContainsFunc(text, unicode.IsControl) {
		return fmt.Errorf("%s must be UTF-8 text with no control characters", what)
	}
	return nil
}
