// Package config reads the files in which MCP clients list their servers, in all their dialects.
package config

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"os"
	"reflect"
	"slices"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/base/redact"
	"github.com/mcpbridge/mcpbridge/internal/client/approve"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// Limits.
const (
	MaxFile    = 32 << 20
	MaxValues  = 200_000 // in one file
	MaxDepth   = 64
	MaxServers = 256
)

// ErrEmpty marks files whose lists of servers are there, and empty.
var ErrEmpty = errors.New("no servers are listed")

// Source says what to read, and for whom.
type Source struct {
	Files []string
	// Project picks among the projects of Claude Code's user file. The default is the working directory.
	Project string
	// Bridge, if set, is the one that no entry may point at.
	Bridge *url.URL
}

// Config is what the files say.
type Config struct {
	Servers []Server
	// Skipped are the entries that cannot be published, and those that are not meant to be.
	Skipped  []Skipped
	Warnings []string
	Settings

	stamps map[string]stamp // of every file that was looked for
}

// Settings are our own, under the root key "mcpbridge".
type Settings struct {
	Terminals       []approve.Rule
	ApprovalTimeout time.Duration
}

// Skipped is an entry that is not published.
type Skipped struct {
	Name   string `json:"name"`
	Reason string `json:"reason"`
	// Fault is false if the entry is turned off, or points at the bridge.
	Fault bool `json:"fault"`
}

// Server is an entry, with its variables expanded. It has either a command or a URL.
type Server struct {
	Name, Title string

	Command []string
	Env     map[string]string
	Dir     string

	URL           string
	Transport     string // "http", "sse", or empty to try both
	Headers       map[string]string
	HeadersHelper string // a shell command that prints more headers
	StandaloneSSE *bool
	CAFile        string
	OAuth         OAuth

	Protocol                               string
	Roots, PerSession, Events              bool
	StartTimeout, ListTimeout, CallTimeout time.Duration

	// These hold patterns of tools. A nil Allow allows all.
	Allow, Deny, Approve, AutoApprove []string

	// hidden are the values of variables that may be credentials.
	hidden []string
	// written has the text before its variables were expanded.
	written struct {
		command  []string
		url, dir string
	}
}

// OAuth says how to log in to a server. The zero value registers a client when it is needed.
type OAuth struct {
	Off                    bool
	ClientID, ClientSecret string
	Scopes                 []string
	Redirect               string
}

// Secrets returns the values that must not be logged.
func (s *Server) Secrets() []string {
	values := slices.Concat(s.hidden, redact.In(s.Command...), redact.In(s.URL), []string{s.OAuth.ClientSecret})
	for name, value := range s.Env {
		if values = append(values, redact.In(value)...); redact.Named(name) {
			values = append(values, value)
		}
	}
	for _, value := range s.Headers {
		values = append(append(values, value), redact.In(value)...)
	}
	return values
}

// Load reads the files. An entry at fault is skipped; a file at fault is an error. Even then the
// Config is not nil, and can be watched.
func (s Source) Load() (*Config, error) {
	c := &Config{stamps: map[string]stamp{}}
	if s.Project == "" {
		s.Project, _ = os.Getwd() // without one, no project is picked
	}
	var entries []*entry
	var empty error
	own := false
	for _, path := range s.Files {
		c.stamps[path] = stampOf(path)
	}
	for _, path := range s.Files {
		f := &file{Config: c, Source: s, path: path}
		if err := f.load(); errors.Is(err, ErrEmpty) {
			empty = err
		} else if err != nil {
			return c, err
		}
		entries, own = append(entries, f.entries...), own || f.own
	}
	if len(entries) > MaxServers {
		return c, fmt.Errorf("there are %d servers, and the limit is %d", len(entries), MaxServers)
	} else if len(entries) == 0 && !own {
		return c, empty
	}
	return c, c.add(entries)
}

// Equal reports whether two entries publish the same server in the same way.
func (s *Server) Equal(other *Server) bool {
	a, b := *s, *other
	a.written, a.hidden = b.written, b.hidden
	return reflect.DeepEqual(a, b)
}

// OpenForEvents sets the revision that a server with events needs, or says why it cannot have it.
func (s *Server) OpenForEvents() error {
	if s.Protocol = cmp.Or(s.Protocol, wire.Stateless); s.Protocol != wire.Stateless || s.PerSession || s.Transport == "sse" {
		return fmt.Errorf("events need the revision %s, which rules out another protocol, a server per session and the SSE transport", wire.Stateless)
	}
	return nil
}
