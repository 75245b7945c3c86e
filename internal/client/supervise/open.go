package supervise

import (
	"fmt"
	"net/http"
	"net/url"

	"github.com/mcpbridge/mcpbridge/internal/base/redact"
	"github.com/mcpbridge/mcpbridge/internal/client/config"
	"github.com/mcpbridge/mcpbridge/internal/client/httpconn"
	"github.com/mcpbridge/mcpbridge/internal/client/oauth"
	"github.com/mcpbridge/mcpbridge/internal/client/proc"
	"github.com/mcpbridge/mcpbridge/internal/client/publish"
	"github.com/mcpbridge/mcpbridge/internal/client/stdio"
	"github.com/mcpbridge/mcpbridge/internal/hosting/dial"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// describe turns an entry of a config file into a server that can be published.
func (s *Supervisor) describe(entry *config.Server) *publish.Server {
	server := s.newServer(entry.Name)
	server.Title = entry.Title
	server.Protocol = entry.Protocol
	server.Roots = entry.Roots
	server.PerSession = entry.PerSession
	server.Events = entry.Events
	server.StartTimeout = entry.StartTimeout
	server.ListTimeout = entry.ListTimeout
	server.CallTimeout = entry.CallTimeout
	server.Log = redact.Logger(server.Log, redact.Scrubber(entry.Secrets()))
	s.enforceRules(entry, server)
	server.Open = func() (wire.Socket, error) {
		if entry.URL != "" {
			return s.connect(entry, server)
		}
		cmd, err := proc.Command(entry.Command, entry.Env, entry.Dir)
		if err != nil {
			return nil, fmt.Errorf("the server could not be started: %w", err)
		}
		return stdio.Start(cmd, server.Dialer.Limit, server.Log)
	}
	return server
}

// connect opens a connection to an entry's remote server.
func (s *Supervisor) connect(entry *config.Server, server *publish.Server) (wire.Socket, error) {
	r, err := Reach(entry, s.CAFile, server.Dialer.Data)
	if err != nil {
		return nil, err
	}
	options := httpconn.Options{
		URL: r.URL, Peer: "the server at " + r.URL.Host, Limit: server.Dialer.Limit, Log: server.Log, Transport: r.Transport,
		Header:     func() (http.Header, error) { return r.Header.Clone(), nil },
		Standalone: entry.StandaloneSSE, TrySSE: entry.Transport == "",
		Secrets: append(entry.Secrets(), r.secrets...), Advice: "check its headers",
	}
	if r.Account != nil {
		options.Token = r.Account.Token
		options.ScopeNeeded = func(challenge string) {
			if err := r.Account.NoteScope(challenge); err != nil {
				server.Log.Warn("the next login will not know which scope is needed; give it --scope", "cause", err)
			}
		}
		options.Advice = "to log in, run bridge-client login with the same --config and the name " + entry.Name + ", or the same --url"
		if s.InBridge {
			options.Advice = fmt.Sprintf("to log in, run bridge-client login %s --config %q", entry.Name, entry.File())
		}
	}
	if entry.Transport == "sse" {
		return httpconn.NewSSE(options), nil
	}
	return httpconn.New(options), nil
}

// Remote holds all that a request to a remote server needs.
type Remote struct {
	URL       *url.URL
	Header    http.Header
	Transport *http.Transport
	// Account is nil if the entry has credentials of its own, or turns OAuth off.
	Account *oauth.Account

	secrets []string // the values that the headers helper printed
}

// Reach prepares requests to an entry's server. Tokens are kept under the data directory.
func Reach(entry *config.Server, caFile, data string) (r Remote, err error) {
	r.URL, err = httpconn.ParseURL(entry.URL)
	if err != nil {
		return r, err
	}
	r.Transport, err = dial.Transport(caFile, entry.CAFile)
	if err != nil {
		return r, err
	}
	r.Header = http.Header{}
	for name, value := range entry.Headers {
		r.Header.Set(name, value)
	}
	if entry.HeadersHelper != "" {
		printed, err := runHelper(entry, HelperTimeout)
		if err != nil {
			return r, fmt.Errorf("the headers helper failed: %w", err)
		}
		for name, value := range printed {
			r.Header.Set(name, value)
			r.secrets = append(r.secrets, value)
			r.secrets = append(r.secrets, redact.In(value)...)
		}
	}
	if !entry.OAuth.Off && r.Header.Get("Authorization") == "" && r.URL.User == nil {
		r.Account, _ = oauth.Open(r.URL, data, r.Transport) // with no data directory there can be no login
	}
	return r, nil
}
