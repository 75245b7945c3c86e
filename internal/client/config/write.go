package config

import (
	"errors"
	"fmt"
	"strings"

	"github.com/mcpbridge/mcpbridge/internal/client/publish"
)

// writtenEntry is a [Server] as it stands under "mcpServers".
type writtenEntry struct {
	Type          string            `json:"type,omitempty"`
	Command       string            `json:"command,omitempty"`
	Args          []string          `json:"args,omitempty"`
	Env           map[string]string `json:"env,omitempty"`
	Dir           string            `json:"cwd,omitempty"`
	URL           string            `json:"url,omitempty"`
	Headers       map[string]string `json:"headers,omitempty"`
	HeadersHelper string            `json:"headersHelper,omitempty"`
	StandaloneSSE *bool             `json:"standalone_sse,omitempty"`
	CAFile        string            `json:"ca_file,omitempty"`
	OAuth         writtenOAuth      `json:"oauth,omitzero"`
	Title         string            `json:"title,omitempty"`
	Protocol      string            `json:"protocol,omitempty"`
	Roots         bool              `json:"roots,omitempty"`
	PerSession    bool              `json:"per_session,omitempty"`
	Events        bool              `json:"events,omitempty"`
	Timeout       writtenTimeouts   `json:"timeout,omitzero"`
	Allow         []string          `json:"allow_tools,omitzero"` // An empty list allows no tool.
	Deny          []string          `json:"deny_tools,omitempty"`
	Approve       []string          `json:"approve,omitempty"`
	AutoApprove   []string          `json:"auto_approve,omitzero"`
	Policies      [][]writtenRule   `json:"tool_policies,omitempty"`
	Shapes        publish.Shapes    `json:"tools,omitempty"`
}

type writtenOAuth struct {
	Enabled           *bool    `json:"enabled,omitempty"`
	ClientID          string   `json:"clientId,omitempty"`
	ClientSecret      string   `json:"clientSecret,omitempty"`
	ClientMetadataURL string   `json:"clientMetadataUrl,omitempty"`
	Scopes            []string `json:"scopes,omitempty"`
	Redirect          string   `json:"redirectUri,omitempty"`
}

type writtenTimeouts struct {
	Start string `json:"startup,omitempty"`
	List  string `json:"catalog,omitempty"`
	Call  string `json:"execution,omitempty"`
}

// Entry returns the server as the JSON of an entry under "mcpServers", with its rules and its credentials.
func (s *Server) Entry() string {
	bare := s.essence()
	o := bare.OAuth
	out := writtenEntry{
		Env: s.Env, Dir: s.Dir,
		Type: s.Transport, URL: s.URL, Headers: s.Headers, HeadersHelper: s.HeadersHelper, StandaloneSSE: s.StandaloneSSE, CAFile: s.CAFile,
		OAuth: writtenOAuth{nil, o.ClientID, o.ClientSecret, o.ClientMetadataURL, o.Scopes, o.Redirect},
		Title: s.Title, Protocol: s.Protocol, Roots: s.Roots, PerSession: s.PerSession, Events: s.Events,
		Timeout: writtenTimeouts{shownTime(s.StartTimeout), shownTime(s.ListTimeout), shownTime(s.CallTimeout)},
		Allow:   s.Allow, Deny: s.Deny, Approve: s.Approve, AutoApprove: s.AutoApprove,
		Policies: writePolicies(bare.RuleSets), Shapes: s.Shapes,
	}
	if len(s.Command) > 0 {
		out.Command, out.Args = s.Command[0], s.Command[1:]
	}
	if o.Off {
		out.OAuth.Enabled = new(false)
	}
	return encode(out, "")
}

// HasVariables reports whether reading [Server.Entry] would expand something in it.
func (s *Server) HasVariables() bool {
	for _, match := range variable.FindAllStringSubmatch(s.Entry(), -1) {
		if isBare := match[3] != ""; !isBare {
			return true
		}
	}
	return false
}

// Reread returns the server as it would be read from [Server.Entry] in the optional file, or why it would be skipped.
func (s Source) Reread(server *Server) (*Server, error) {
	c, err := s.LoadDraft(fmt.Sprintf(`{"mcpServers": {%q: %s}}`, server.Name, server.Entry()))
	if err != nil {
		return nil, err
	}
	if len(c.Skipped) > 0 { // The line is that of a text which the user has never seen.
		return nil, errors.New(strings.TrimPrefix(c.Skipped[0].Reason, s.Optional+":1: "))
	}
	return &c.Servers[0], nil
}

// LoadDraft reads a text as the optional file would be read if it held that. An empty list of servers is no error.
func (s Source) LoadDraft(text string) (*Config, error) {
	s.Files, s.draft = []string{s.Optional}, &text
	c, err := s.Load()
	if errors.Is(err, ErrEmpty) {
		return c, nil
	}
	return c, err
}
