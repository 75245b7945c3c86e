// Package dial keeps a host's socket to the bridge open. Begin at [Dialer.Run], which dials again
// with backoff whenever the socket ends, and gives up only on a refusal that cannot be cured.
package dial

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/coder/websocket"

	"github.com/mcpbridge/mcpbridge/internal/base/syncx"
	"github.com/mcpbridge/mcpbridge/internal/base/tokenfile"
	"github.com/mcpbridge/mcpbridge/internal/protocol/rpc"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
	"github.com/mcpbridge/mcpbridge/internal/protocol/ws"
)

const (
	// DefaultBridge is where bridge-server listens unless told otherwise.
	DefaultBridge = "http://127.0.0.1:7777"
	// Timeout bounds one try.
	Timeout = 30 * time.Second
	// MaxRetryAfter bounds the wait that a bridge can ask for.
	MaxRetryAfter = 5 * time.Minute
)

// ErrRefused marks a refusal that trying again cannot cure.
var ErrRefused = errors.New("the bridge refused this host")

// Dialer describes a host to a bridge.
type Dialer struct {
	// Bridge is the base URL, from [ParseBridge].
	Bridge *url.URL
	// Token is sent as a bearer token. If it is empty, one is looked for before each try.
	Token string
	// Data is the directory of the token file. If it is empty, the default is used.
	Data string
	// Query returns the host's name and other labels. It is called before each try.
	Query func() url.Values
	// Client may be nil, for the default one.
	Client *http.Client
	// Limit is the size of the largest message that is read, in bytes.
	Limit int
	// GetToken, if set, is called before each try, in the place of Token. Attached must then report
	// whether the socket that has just ended had been attached.
	GetToken func(context.Context) (string, error)
	Attached func() bool
	// Join, if set, takes the place of dialling, for a bridge in this process. It gets the host's labels.
	Join func(context.Context, url.Values) (wire.Socket, error)
	// Lost is called with the cause before each wait for another try.
	Lost func(error)
}

// Run dials, serves, and dials again, until ctx ends or the bridge refuses for good. serve must
// close the socket, and return why it ended.
func (d *Dialer) Run(ctx context.Context, serve func(wire.Socket) error) error {
	var backoff syncx.Backoff
	for {
		var held time.Duration
		socket, err := d.dial(ctx)
		if err == nil {
			opened := time.Now()
			err = d.explainClose(serve(socket))
			held = time.Since(opened)
		}
		switch {
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case errors.Is(err, ErrRefused):
			return err
		}
		d.Lost(err)
		busy, _ := errors.AsType[busyError](err)
		if !syncx.Sleep(ctx, busy.retryAfter) || !backoff.Wait(ctx, held) {
			return context.Cause(ctx)
		}
	}
}

// explainClose says what the end of a socket means for the host.
func (d *Dialer) explainClose(err error) error {
	closed, ok := errors.AsType[rpc.CloseError](err)
	if frame, isFrame := errors.AsType[websocket.CloseError](err); isFrame {
		closed, ok = rpc.CloseError{Code: int(frame.Code), Reason: frame.Reason}, true
	}
	if !ok {
		return err
	}
	err = fmt.Errorf("closed with code %d: %s", closed.Code, wire.Quote(closed.Reason))
	switch {
	case closed.Code == wire.CloseTryLater:
		return busyError{cause: err}
	case closed.Code == wire.CloseUnauthorized && d.GetToken != nil && d.Attached():
		return fmt.Errorf("the token has expired or was revoked, so a new one is tried: %w", err)
	case closed.Code/100 == 44: // The codes from 4400 to 4499 mean that dialling again is no use.
		return fmt.Errorf("%w: %w", ErrRefused, err)
	}
	return err
}

// busyError is the error of a bridge that is full or stopping.
type busyError struct {
	cause      error
	retryAfter time.Duration // It is zero if the bridge did not ask for a wait.
}

func (b busyError) Error() string {
	return fmt.Sprintf("the bridge cannot take this host now, and is tried again later: %v", b.cause)
}

// retryAfter reads a number of seconds or a date.
func retryAfter(value string) (wait time.Duration) {
	if seconds, err := strconv.ParseUint(value, 10, 31); err == nil {
		wait = time.Duration(seconds) * time.Second
	} else if at, err := http.ParseTime(value); err == nil {
		wait = time.Until(at)
	}
	return min(wait, MaxRetryAfter)
}

func (d *Dialer) dial(ctx context.Context) (wire.Socket, error) {
	if d.Join != nil {
		return d.Join(ctx, d.Query())
	}
	ctx, cancel := context.WithTimeout(ctx, Timeout)
	defer cancel()
	header, err := d.header(ctx)
	if err != nil {
		return nil, err
	}
	u := d.Bridge.JoinPath("attach")
	u.RawQuery = Query(d.Bridge, d.Query())
	// The library follows redirects without end, and net/http gives the token to any port of the same host.
	client := *cmp.Or(d.Client, http.DefaultClient)
	client.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	socket, response, err := ws.Dial(ctx, u.String(), &client, header, d.Limit) //nolint:bodyclose // the library closes it
	if err == nil {
		return socket, nil
	}
	if response == nil {
		return nil, fmt.Errorf("the bridge at %s cannot be reached: %w", d.Bridge, WithoutURL(err))
	}
	return nil, d.explainStatus(response)
}

// explainStatus says what a response that opened no socket means for the host.
func (d *Dialer) explainStatus(response *http.Response) error {
	switch status := response.StatusCode; {
	case status == http.StatusUnauthorized, status == http.StatusForbidden:
		return fmt.Errorf("%w: HTTP %d from %s", ErrRefused, status, d.Bridge)
	case status == http.StatusTooManyRequests, status == http.StatusServiceUnavailable:
		return busyError{fmt.Errorf("HTTP %d from %s", status, d.Bridge), retryAfter(response.Header.Get("Retry-After"))}
	case status == http.StatusBadGateway, status == http.StatusGatewayTimeout:
		return fmt.Errorf("the bridge at %s cannot be reached: its proxy answered HTTP %d", d.Bridge, status)
	case status/100 == 3:
		return fmt.Errorf("%s answered with a redirect, which a token does not follow; "+
			"give the bridge's own URL, perhaps with https", d.Bridge)
	}
	return fmt.Errorf("%s answered HTTP %d and opened no socket; is that the bridge's base URL?", d.Bridge, response.StatusCode)
}

func (d *Dialer) header(ctx context.Context) (http.Header, error) {
	if d.GetToken == nil {
		return Authorization(d.Bridge, d.Token, d.Data)
	}
	fresh, err := d.GetToken(ctx)
	if err == nil {
		err = tokenfile.Check(fresh)
	}
	if err != nil {
		return nil, fmt.Errorf("there is no token to dial with: %w", err)
	}
	return Authorization(d.Bridge, fresh, "")
}

// Authorization returns the header for a bridge. If no token is given, it looks for one.
func Authorization(bridge *url.URL, given, dir string) (http.Header, error) {
	var err error
	if given == "" {
		given, err = tokenfile.Find(bridge.Hostname(), dir)
	}
	if given == "" {
		return http.Header{}, err
	}
	return http.Header{"Authorization": {"Bearer " + given}}, nil
}

// WithoutURL returns the cause of a failed HTTP request without the URL, whose query may be secret.
func WithoutURL(err error) error {
	if failed, ok := errors.AsType[*url.Error](err); ok {
		return failed.Err
	}
	return err
}
