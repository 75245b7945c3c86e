package config

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/base/redact"
	"github.com/mcpbridge/mcpbridge/internal/client/publish"
)

// shown is a server as "check" shows it, with no credentials: its variables are as they were written,
// and every value of env and headers is masked.
type shown struct {
	Name          string            `json:"name"`
	Title         string            `json:"title,omitempty"`
	Transport     string            `json:"transport"`
	Command       []string          `json:"command,omitempty"`
	Dir           string            `json:"cwd,omitempty"`
	Env           map[string]string `json:"env,omitempty"`
	URL           string            `json:"url,omitempty"`
	Headers       map[string]string `json:"headers,omitempty"`
	HeadersHelper string            `json:"headers_helper,omitempty"`
	StandaloneSSE *bool             `json:"standalone_sse,omitempty"`
	CAFile        string            `json:"ca_file,omitempty"`
	OAuth         string            `json:"oauth,omitempty"`
	Protocol      string            `json:"protocol,omitempty"`
	Roots         bool              `json:"roots,omitempty"`
	PerSession    bool              `json:"per_session,omitempty"`
	Events        bool              `json:"events,omitempty"`
	StartTimeout  string            `json:"startup_timeout,omitempty"`
	ListTimeout   string            `json:"list_timeout,omitempty"`
	CallTimeout   string            `json:"call_timeout,omitempty"`
	Tools         publish.Shapes    `json:"tools,omitempty"`
	shownRules
}

// shownRules has each rule with its place. For scripts, the lists sum up the rules that have no exceptions.
type shownRules struct {
	Allow       []string `json:"allow_tools,omitzero"`
	Deny        []string `json:"deny_tools,omitempty"`
	Approve     []string `json:"approve,omitempty"`
	AutoApprove []string `json:"auto_approve,omitempty"`
	Rules       []Rule   `json:"rules,omitempty"`
}

func (s *Server) showRules() shownRules {
	out := shownRules{Allow: s.Allow, Deny: slices.Clone(s.Deny), Approve: slices.Clone(s.Approve), AutoApprove: s.AutoApprove}
	out.Rules = slices.Clone(s.written.lists)
	if len(s.AutoApprove) > 0 && s.MayAsk() {
		out.Rules = append(out.Rules, s.written.exempt)
	}
	for _, set := range s.RuleSets {
		hasExceptions := slices.ContainsFunc(set, func(rule Rule) bool { return rule.Effect == Allow })
		for _, rule := range set {
			if slices.ContainsFunc(out.Rules, func(other Rule) bool { return reflect.DeepEqual(rule, other) }) {
				continue
			}
			out.Rules = append(out.Rules, rule)
			switch {
			case hasExceptions || rule.Condition != "":
			case rule.Effect == Deny:
				out.Deny = append(out.Deny, rule.Tools...)
			default:
				out.Approve = append(out.Approve, rule.Tools...)
			}
		}
	}
	return out
}

func (s *Server) show() shown {
	out := shown{
		Name:          s.Name,
		Title:         s.Title,
		Transport:     cmp.Or(s.Transport, "http, else sse"),
		Command:       redact.HideCommand(s.written.command),
		Dir:           s.written.dir,
		Env:           masked(s.Env),
		URL:           redact.Hide(s.written.url),
		Headers:       masked(s.Headers),
		HeadersHelper: redact.Hide(s.HeadersHelper),
		StandaloneSSE: s.StandaloneSSE,
		CAFile:        s.CAFile,
		Protocol:      s.Protocol,
		Roots:         s.Roots,
		PerSession:    s.PerSession,
		Events:        s.Events,
		StartTimeout:  shownTime(s.StartTimeout),
		ListTimeout:   shownTime(s.ListTimeout),
		CallTimeout:   shownTime(s.CallTimeout),
		Tools:         s.Shapes,
		shownRules:    s.showRules(),
	}
	if s.Command != nil {
		out.Transport = "stdio"
	}
	switch o := s.OAuth; {
	case o.Off:
		out.OAuth = "off"
	case o.ClientID != "":
		out.OAuth = strings.TrimSpace("a registered client " + strings.Join(o.Scopes, " "))
	default:
		out.OAuth = strings.Join(o.Scopes, " ")
	}
	return out
}

func masked(values map[string]string) map[string]string {
	out := map[string]string{}
	for key := range values {
		out[key] = redact.Mask
	}
	return out
}

func shownTime(d time.Duration) string {
	if d == 0 {
		return ""
	}
	return d.String()
}

func encode(value any, indent string) string {
	var out strings.Builder
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", indent)
	_ = encoder.Encode(value) // it is all plain data
	return out.String()
}

// JSON shows how the files were read, with no credentials. The servers are in order of their names.
func (c *Config) JSON() string {
	report := map[string]any{
		"servers":  c.shown(),
		"skipped":  append([]Skipped{}, c.Skipped...),
		"warnings": append([]string{}, c.Warnings...),
	}
	if c.Notes != nil {
		report["notes"] = c.Notes
	}
	if c.Terminals != nil {
		report["terminals"] = c.Terminals
	}
	if c.ApprovalTimeout != 0 {
		report["approval_timeout"] = c.ApprovalTimeout.String()
	}
	return encode(report, "  ")
}

func (c *Config) shown() []shown {
	servers := []shown{}
	for _, s := range c.Servers {
		servers = append(servers, s.show())
	}
	slices.SortFunc(servers, func(a, b shown) int { return strings.Compare(a.Name, b.Name) })
	return servers
}

// Text is [Config.JSON] for people.
func (c *Config) Text() string {
	var out strings.Builder
	for _, s := range c.shown() {
		s.writeText(&out)
	}
	for _, rule := range c.Terminals {
		fmt.Fprintf(&out, "terminal rule %s", encode(rule, ""))
	}
	if c.ApprovalTimeout != 0 {
		fmt.Fprintf(&out, "approval timeout %v\n", c.ApprovalTimeout)
	}
	for _, s := range c.Skipped {
		fmt.Fprintf(&out, "skipped %s: %s\n", s.Name, s.Reason)
	}
	for _, warning := range c.Warnings {
		fmt.Fprintf(&out, "warning: %s\n", warning)
	}
	for _, note := range c.Notes {
		fmt.Fprintf(&out, "note: %s\n", note)
	}
	return out.String()
}

// writeText writes a line for each setting, and then one for each rule.
func (s shown) writeText(out *strings.Builder) {
	fmt.Fprintf(out, "%s (%s)\n", s.Name, s.Transport)
	rules := s.Rules
	s.shownRules = shownRules{}
	var fields map[string]any
	_ = json.Unmarshal([]byte(encode(s, "")), &fields) // It was just encoded.
	delete(fields, "name")
	delete(fields, "transport")
	width := 8
	for key := range fields {
		width = max(width, len(key)+1)
	}
	for _, key := range slices.Sorted(maps.Keys(fields)) {
		fmt.Fprintf(out, "  %-*s %s", width, key, encode(fields[key], ""))
	}
	for _, rule := range rules {
		tools := strings.TrimSpace(strings.TrimSpace(encode(rule.Tools, "")) + " " + string(rule.Condition))
		fmt.Fprintf(out, "  %-*s %s, from %s\n", width, rule.Effect, tools, rule.From)
		if rule.Note != "" {
			fmt.Fprintf(out, "  %-*s (%s)\n", width, "", rule.Note)
		}
	}
}
