package oauth

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/base/tokenfile"
)

// callback is where the browser comes back to.
type callback struct {
	url      *url.URL
	listener net.Listener
}

func listen(ctx context.Context, redirect string) (*callback, error) {
	u, err := url.Parse(cmp.Or(redirect, "http://127.0.0.1:0/callback"))
	if err != nil || u.Scheme != "http" || !tokenfile.IsLoopback(u.Hostname()) {
		return nil, errors.New("the redirect URI must be on this machine, such as http://127.0.0.1:8123/callback")
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), "80")))
	if err != nil {
		return nil, fmt.Errorf("the browser would have nowhere to come back to: %w", err)
	}
	if u.Port() == "0" {
		_, port, _ := net.SplitHostPort(listener.Addr().String())
		u.Host = net.JoinHostPort(u.Hostname(), port)
	}
	return &callback{url: u, listener: listener}, nil
}

// await sends the person to an address, and returns the query with which the browser comes back or
// which the person pastes. One with another state is not of this login, and ends nothing.
func (c *callback) await(ctx context.Context, l Login, address, state string) (url.Values, error) {
	answers, stop := c.serve(ctx, state)
	defer stop()
	l.Show(address)
	for {
		select {
		case answer := <-answers:
			return answer, nil
		case line := <-l.Pasted:
			answer, err := parsePasted(line, state)
			if err == nil {
				return answer, nil
			}
			l.BadPaste(err)
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}

// serve answers the browser until stop is called.
func (c *callback) serve(ctx context.Context, state string) (answer <-chan url.Values, stop func()) {
	answers := make(chan url.Values, 1)
	server := &http.Server{ReadHeaderTimeout: Timeout, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Query().Get("state") != state {
			http.Error(w, "This is not the login that bridge-client is waiting for.", http.StatusBadRequest)
			return
		}
		w.Header().Set("Content-Type", "text/plain; charset=utf-8")
		_, _ = io.WriteString(w, "bridge-client has the answer, and shows the outcome. You can close this tab.\n")
		select {
		case answers <- r.URL.Query():
		default:
		}
	})}
	var serving sync.WaitGroup
	serving.Go(func() { _ = server.Serve(c.listener) }) // It always fails, once the server is shut down.
	return answers, func() {
		ctx, cancel := context.WithTimeout(ctx, time.Second)
		defer cancel()
		_ = server.Shutdown(ctx) // The page may still be on its way.
		_ = server.Close()
		serving.Wait()
	}
}

// parsePasted returns the query of a pasted address, which may lack its scheme or be in quotes.
func parsePasted(line, state string) (url.Values, error) {
	_, query, _ := strings.Cut(strings.Trim(line, " \t\r\n\"'<>"), "?")
	query, _, _ = strings.Cut(query, "#")
	answer, _ := url.ParseQuery(query) // The parameters that can be read are enough.
	switch {
	case !answer.Has("code") && !answer.Has("error"):
		return nil, errors.New("that is not the address that the browser ended on, which has code= in it")
	case answer.Get("state") != state:
		return nil, errors.New("that address is cut short, or is from another login")
	}
	return answer, nil
}
