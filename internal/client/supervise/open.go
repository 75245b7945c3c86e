package supervise

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"time"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/mcpbridge/mcpbridge/internal/base/glob"
	"github.com/mcpbridge/mcpbridge/internal/base/redact"
	"github.com/mcpbridge/mcpbridge/internal/client/approve"
	"github.com/mcpbridge/mcpbridge/internal/client/config"
	"github.com/mcpbridge/mcpbridge/internal/client/httpconn"
	"github.com/mcpbridge/mcpbridge/internal/client/oauth"
	"github.com/mcpbridge/mcpbridge/internal/client/proc"
	"github.com/mcpbridge/mcpbridge/internal/client/publish"
	"github.com/mcpbridge/mcpbridge/internal/client/stdio"
	"github.com/mcpbridge/mcpbridge/internal/hosting/dial"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// Limits of a command that prints headers.
const (
	HelperTimeout = 10 * time.Second
	maxHelper     = 64 << 10
)

// describe turns an entry into what is published.
func (s *Supervisor) describe(entry *config.Server) *publish.Server {
	server := s.newServer(entry.Name)
	server.Title, server.Protocol, server.Roots, server.PerSession = entry.Title, entry.Protocol, entry.Roots, entry.PerSession
	server.Events = entry.Events
	server.StartTimeout, server.ListTimeout, server.CallTimeout = entry.StartTimeout, entry.ListTimeout, entry.CallTimeout
	server.Log = redact.Logger(server.Log, redact.Scrubber(entry.Secrets()))
	if entry.Allow != nil || len(entry.Deny) > 0 {
		server.Allows = func(tool string) bool {
			return (entry.Allow == nil || glob.Any(entry.Allow, tool)) && !glob.Any(entry.Deny, tool)
		}
	}
	if len(entry.Approve) > 0 {
		server.Guards = func(tool string) bool { return glob.Any(entry.Approve, tool) && !glob.Any(entry.AutoApprove, tool) }
		server.Approve = func(ctx context.Context, call *wire.Message) error {
			tool := call.Body.Get("name").Text()
			return s.Gate.Ask(ctx, approve.Request{
				Caller: approve.Caller{Principal: call.Meta.Get(wire.MetaCaller).Text(), Session: call.Meta.Get(wire.MetaSession).Text()},
				Action: fmt.Sprintf("call %s of %s with", tool, entry.Name), JSON: true,
				Text:  cmp.Or(string(call.Body.Get("arguments")), "{}"),
				Scope: "all calls of this tool", Key: "call " + entry.Name + " " + tool,
			})
		}
	}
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
		options.Token, options.Advice = r.Account.Token, "to log in, run bridge-client login with the same --config and the name "+entry.Name+", or the same --url"
	}
	if entry.Transport == "sse" {
		return httpconn.NewSSE(options), nil
	}
	return httpconn.New(options), nil
}

// runHelper returns the headers that an entry's command prints. Its output is never quoted.
func runHelper(entry *config.Server, timeout time.Duration) (map[string]string, error) {
	cmd, err := proc.Shell(entry.HeadersHelper, nil, entry.Dir)
	if err != nil {
		return nil, err
	}
	output, err := cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	family, err := proc.Start(cmd, cmd.Start)
	if err != nil {
		return nil, err
	}
	timer := time.AfterFunc(timeout, func() { family.Kill(); _ = output.Close() })
	defer family.Kill()
	var headers map[string]string
	limited := &io.LimitedReader{R: output, N: maxHelper}
	// It need not close its output: something that it has started may hold that open.
	unreadable := json.NewDecoder(transform.NewReader(limited, unicode.BOMOverride(transform.Nop))).Decode(&headers)
	tooLong := unreadable != nil && limited.N == 0
	if tooLong {
		family.Kill()
	}
	switch err, inTime := cmd.Wait(), timer.Stop(); {
	case tooLong:
		return nil, errors.New("it printed more than the limit of 64 KiB")
	case err != nil && !inTime:
		return nil, fmt.Errorf("it did not end within %v", timeout)
	case err != nil:
		return nil, err
	case unreadable != nil:
		return nil, errors.New(`it must print a JSON object such as {"Authorization": "…"}`)
	}
	return headers, nil
}

// Remote is what it takes to send a remote server a request.
type Remote struct {
	URL       *url.URL
	Header    http.Header
	Transport *http.Transport
	// Account is nil if the entry has credentials of its own, or turns OAuth off.
	Account *oauth.Account

	secrets []string
}

// Reach prepares requests to an entry's server. Tokens are kept under the data directory.
func Reach(entry *config.Server, caFile, data string) (r Remote, err error) {
	if r.URL, err = httpconn.ParseURL(entry.URL); err != nil {
		return r, err
	}
	if r.Transport, err = dial.Transport(caFile, entry.CAFile); err != nil {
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
			r.secrets = append(append(r.secrets, value), redact.In(value)...)
		}
	}
	if !entry.OAuth.Off && r.Header.Get("Authorization") == "" && r.URL.User == nil {
		r.Account, _ = oauth.Open(r.URL, data, r.Transport) // with no data directory there can be no login
	}
	return r, nil
}
