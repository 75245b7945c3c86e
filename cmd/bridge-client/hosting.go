package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/spf13/pflag"

	"github.com/mcpbridge/mcpbridge/internal/client/approve"
	"github.com/mcpbridge/mcpbridge/internal/client/config"
	"github.com/mcpbridge/mcpbridge/internal/client/publish"
	"github.com/mcpbridge/mcpbridge/internal/client/supervise"
	"github.com/mcpbridge/mcpbridge/internal/hosting/dial"
	"github.com/mcpbridge/mcpbridge/internal/protocol/ident"
)

// hosting holds the flags of the commands that publish.
type hosting struct {
	files
	base publish.Server
	gate approve.Gate

	thisConversation bool
}

func (h *hosting) flags(f *pflag.FlagSet) {
	h.files.flags(f)
	f.StringArrayVar(&h.base.Sessions, "session", nil, "serve only this `session`; repeatable")
	f.BoolVar(&h.thisConversation, "this-conversation", false, "serve only the conversation of the agent whose shell runs this command")
	f.StringVar(&h.base.Instance, "instance", "",
		"an `ID` that makes this the same host after a restart, for pins and event cursors (default: random)")
	f.DurationVar(&h.base.Idle, "idle-timeout", publish.DefaultIdle, "for a per-session server, how long a session's idle copy is kept")
	f.DurationVar(&h.base.Keepalive, "keepalive", publish.DefaultKeepalive,
		"the time between pings to a server; one that misses three is restarted")
}

// supervisor validates the flags and starts a supervisor with no servers yet. It calls changed, if not nil, when a state changes.
func (h *hosting) supervisor(ctx context.Context, changed func()) (*supervise.Supervisor, error) {
	if h.base.Idle <= 0 || h.base.Keepalive <= 0 {
		return nil, errors.New("--idle-timeout and --keepalive must be positive")
	}
	if h.thisConversation {
		session, err := ident.ConversationOfShell()
		if err != nil {
			return nil, err
		}
		h.base.Sessions = append(h.base.Sessions, session)
	}
	bridge, badBridge := dial.ParseBridge(h.bridge)
	transport, badCA := dial.Transport(h.caFile)
	labels := ident.Labels{Name: "any", Location: h.location, Instance: h.base.Instance}
	if err := cmp.Or(badBridge, badCA, labels.Check(), ident.CheckClaims(h.base.Sessions)); err != nil {
		return nil, err
	}
	h.base.Location, h.base.Log = h.location, h.log
	h.base.Dialer = dial.Dialer{Bridge: bridge, Data: h.data, Limit: h.limit(), Client: &http.Client{Transport: transport}}
	s := supervise.New(ctx, supervise.Options{Base: h.base, CAFile: h.caFile, Gate: &h.gate, Changed: changed})
	if err := s.Listen(); err != nil {
		h.log.Warn("the commands status and restart will not find this process", "cause", err)
	}
	return s, nil
}

// publishOne publishes the server that the flags describe, until it fails for good or ctx ends.
func (h *hosting) publishOne(ctx context.Context, c *config.Config) error {
	s, err := h.supervisor(ctx, nil)
	if err != nil {
		return err
	}
	s.Apply(c)
	<-s.Context().Done()
	return s.Close()
}

// publishFiles publishes the servers of the config files, and follows changes to the files, until ctx ends.
func (h *hosting) publishFiles(ctx context.Context) error {
	source, c, err := h.load()
	if err != nil {
		return err
	}
	if len(c.Servers) == 0 {
		return fmt.Errorf("there is no server to publish; terminals need the command tui\n%s", c.Text())
	}
	h.base.Persist = true
	s, err := h.supervisor(ctx, nil)
	if err != nil {
		return err
	}
	s.Follow(source, c, s.WarnOfQuestions)
	<-s.Context().Done()
	return s.Close()
}
