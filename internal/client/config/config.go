// Package config reads the files in which MCP clients list their servers, in all their dialects,
// together with the rules that those clients keep about the servers' tools.
//
// Begin with [Source.Load]. Each file goes through these steps:
//
//  1. text.go parses it into a tree of nodes (node.go), whatever its format.
//  2. roots.go finds the entries, under the root keys of every dialect.
//  3. Each client that the file belongs to reads its other files: see rulebook.go, and a file for each client.
//  4. entry.go reads each entry into a [Server], with the variables of expand.go.
//  5. The clients' rules are added to each entry. [Server.Decide], in rules.go, applies them to a tool.
//  6. names.go names the servers, and sets aside the entries that are turned off or have a mistake.
//
// show.go prints the outcome for "bridge-client check", and watch.go loads again after a change. write.go turns
// a server back into an entry, for "bridge-client add".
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
	"github.com/mcpbridge/mcpbridge/internal/client/publish"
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
	// Optional, if set, is one of the files. It counts as having no servers while it does not exist.
	Optional string
	// Dir is where a command runs if its entry and its file name no directory. The default is the working directory.
	Dir string
	// Project is the directory whose servers and rules apply to a user-wide file. The default is the
	// working directory.
	Project string
	// Bridge, if set, is the one that no entry may point at.
	Bridge *url.URL

	// draft, if set, stands for the text of the optional file.
	draft *string
	// systemRoot is put before the paths of administrators' files, such as /etc/codex. Tests set it.
	systemRoot string
}

// Config is what the files say.
type Config struct {
	Servers []Server
	// Skipped are the entries that cannot be published, and those that are not meant to be.
	Skipped  []Skipped
	Warnings []string
	// Notes say where a file's client keeps rules that cannot be read.
	Notes []string
	Settings

	stamps map[string]stamp // The state of every file that was looked for, by its path.
}

func newConfig() *Config { return &Config{stamps: map[string]stamp{}} }

// Settings are bridge-client's own, under the root key "mcpbridge".
type Settings struct {
	Terminals       []approve.Rule
	ApprovalTimeout time.Duration
}

// Skipped is an entry that is not published.
type Skipped struct {
	Name   string `json:"name"`
	Reason string `json:"reason"`
	// Fault is true if the entry has a mistake, and false if it is turned off or points at the bridge.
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

	// Allow, Deny, Approve and AutoApprove are the patterns of tools in the entry's own lists. A nil
	// Allow allows all. Use [Server.Decide] to apply them together with RuleSets.
	Allow, Deny, Approve, AutoApprove []string
	// RuleSets are the rules that the file's client has for this server, from whichever file.
	RuleSets []RuleSet
	// Shapes say how agents see a tool, by the name that the server gives it.
	Shapes publish.Shapes

	// secrets are the values of its variables that may be credentials.
	secrets []string
	written written
}

// written is what "check" shows of an entry, and what has no bearing on how it is published.
type written struct {
	name string
	file string
	// These are as they were before their variables were expanded.
	command  []string
	url, dir string
	// lists are the entry's own lists of tools, each with its place, and exempt is its auto_approve.
	lists  []Rule
	exempt Rule
}

// OAuth says how to log in to a server. The zero value registers a client when it is needed.
type OAuth struct {
	Off                    bool
	ClientID, ClientSecret string
	// ClientMetadataURL is the address of a client ID metadata document.
	ClientMetadataURL string
	Scopes            []string
	Redirect          string
}

// Load reads the files. A mistake in an entry skips that entry, and a mistake in a file as a whole is
// an error. Even then the Config is not nil, and can be watched.
func (s Source) Load() (*Config, error) {
	c := newConfig()
	if s.Project == "" {
		s.Project, _ = os.Getwd() // Without a working directory, there is no project.
	}
	for _, path := range s.Files {
		c.watch(path)
	}
	var entries []*entry
	var emptyErr error
	hasSettings := false
	for _, path := range s.Files {
		if _, err := os.Stat(path); path == s.Optional && s.draft == nil && isAbsent(err) {
			continue
		}
		f := &file{Config: c, Source: s, path: path}
		err := f.load()
		if errors.Is(err, ErrEmpty) {
			emptyErr = err
		} else if err != nil {
			return c, err
		}
		entries = append(entries, f.entries...)
		hasSettings = hasSettings || f.hasSettings
	}
	if len(entries) > MaxServers {
		return c, tooManyServers(len(entries))
	}
	if len(entries) == 0 && !hasSettings {
		return c, emptyErr
	}
	return c, c.add(entries)
}

func tooManyServers(count int) error {
	return fmt.Errorf("there are %d servers, and the limit is %d", count, MaxServers)
}

// File returns the path of the file that has the entry.
func (s *Server) File() string { return s.written.file }

// Secrets returns the values that must not be logged.
func (s *Server) Secrets() []string {
	values := slices.Concat(s.secrets, redact.In(s.Command...), redact.In(s.URL), []string{s.OAuth.ClientSecret})
	for name, value := range s.Env {
		values = append(values, redact.In(value)...)
		if redact.Named(name) {
			values = append(values, value)
		}
	}
	for _, value := range s.Headers {
		values = append(values, value)
		values = append(values, redact.In(value)...)
	}
	return values
}

// Equal reports whether two entries publish the same server in the same way. It does not matter on
// which lines they and their rules are.
func (s *Server) Equal(other *Server) bool { return reflect.DeepEqual(s.essence(), other.essence()) }

func (s *Server) essence() Server {
	bare := *s
	bare.written, bare.secrets, bare.RuleSets = written{}, nil, nil
	for _, set := range s.RuleSets {
		set = slices.Clone(set)
		for i := range set {
			set[i].From = ""
		}
		if !slices.ContainsFunc(bare.RuleSets, func(other RuleSet) bool { return reflect.DeepEqual(other, set) }) {
			bare.RuleSets = append(bare.RuleSets, set)
		}
	}
	if len(bare.OAuth.Scopes) == 0 {
		bare.OAuth.Scopes = nil
	}
	return bare
}

// OpenForEvents sets the revision that a server with events needs, or says why it cannot have it.
func (s *Server) OpenForEvents() error {
	s.Protocol = cmp.Or(s.Protocol, wire.Stateless)
	if s.Protocol != wire.Stateless || s.PerSession || s.Transport == "sse" {
		return fmt.Errorf("events need the revision %s, which rules out another protocol, a server per session and the SSE transport",
			wire.Stateless)
	}
	return nil
}
