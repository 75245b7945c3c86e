package stdioproxy

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"sync"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/base/syncx"
	"github.com/mcpbridge/mcpbridge/internal/base/tokenfile"
	"github.com/mcpbridge/mcpbridge/internal/hosting/dial"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

const (
	// probeTimeout is how long the bridge has to say that it is ready.
	probeTimeout = 3 * time.Second
	// probeEvery is the longest pause between two probes during an outage.
	probeEvery = time.Second
)

// outage knows whether the bridge is down, and watches for its return. It is safe for concurrent use.
type outage struct {
	proxy   *proxy
	client  *http.Client
	started chan struct{} // signals that Start has returned

	mu       sync.Mutex
	over     chan struct{} // nil while the bridge is up; closed when it is back
	cause    error         // why the bridge counts as down
	endedAt  time.Time     // of the last outage
	starting bool
	startErr error // of the last try to start the bridge in this outage
}

func newOutage(p *proxy) *outage {
	noRedirect := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	client := &http.Client{Transport: p.Transport, Timeout: probeTimeout, CheckRedirect: noRedirect}
	return &outage{proxy: p, client: client, started: make(chan struct{}, 1)}
}

// probe returns why the bridge is down, or nil. Anything that waiting would not cure, such as a bad
// certificate, counts as up, so that the agent's request gets to report it.
func (o *outage) probe(ctx context.Context) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, o.proxy.Bridge.JoinPath("readyz").String(), nil)
	if err != nil {
		return err
	}
	response, err := o.client.Do(request)
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted || errors.Is(err, http.ErrSchemeMismatch) {
		return nil
	}
	if err != nil {
		return dial.WithoutURL(err)
	}
	defer response.Body.Close()
	if isDownStatus(response.StatusCode) {
		return fmt.Errorf("HTTP %d %s", response.StatusCode, http.StatusText(response.StatusCode))
	}
	return nil
}

// current returns a channel that is closed when the outage ends, or nil if there is none.
func (o *outage) current() <-chan struct{} {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.over
}

// check reports whether the bridge is down. It probes the bridge unless that is known already.
func (o *outage) check(ctx context.Context) bool {
	if o.current() != nil {
		return true
	}
	cause := o.probe(ctx)
	if cause == nil || ctx.Err() != nil {
		return false
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.over == nil {
		o.over, o.cause, o.startErr = make(chan struct{}), cause, nil
		o.proxy.Log.Warn("the bridge is down; the agent stays connected, and is told when it is back", "cause", cause)
		o.proxy.spawn(o.watch)
	}
	return true
}

// watch probes the bridge until it is back, and then ends the outage.
func (o *outage) watch() {
	ctx := o.proxy.ctx
	for {
		select {
		case <-time.After(probeEvery/2 + rand.N(probeEvery/2)): //nolint:gosec // jitter
		case <-o.started:
		case <-ctx.Done():
			return
		}
		if o.probe(ctx) == nil {
			break
		}
	}
	o.mu.Lock()
	close(o.over)
	o.over, o.endedAt = nil, time.Now()
	o.mu.Unlock()
	o.proxy.Log.Info("the bridge is back")
	o.proxy.handshake.resume(ctx, o.proxy)
}

// await reports whether the bridge is up, or comes up before the deadline. If there is time to wait, it has the bridge started.
func (o *outage) await(ctx context.Context, deadline time.Time) bool {
	over := o.current()
	if over == nil || !time.Now().Before(deadline) {
		return over == nil
	}
	o.start()
	select {
	case <-over:
		return true
	case <-time.After(time.Until(deadline)):
	case <-ctx.Done():
	}
	return false
}

// sitOut waits for the end of an outage, however long that takes. It reports whether there was one.
func (o *outage) sitOut(ctx context.Context) bool {
	if !o.check(ctx) {
		return false
	}
	if over := o.current(); over != nil {
		select {
		case <-over:
		case <-ctx.Done():
		}
	}
	return ctx.Err() == nil
}

// start calls the Start option in the background, unless such a call is running.
func (o *outage) start() {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.proxy.Start == nil || o.starting {
		return
	}
	o.starting = true
	o.proxy.spawn(func() {
		err := o.proxy.Start(o.proxy.ctx)
		if err != nil && o.proxy.ctx.Err() == nil {
			o.proxy.Log.Warn("the bridge could not be started", "cause", err)
		}
		o.mu.Lock()
		o.starting, o.startErr = false, err
		o.mu.Unlock()
		syncx.Wake(o.started)
	})
}

func (o *outage) endedWithin(span time.Duration) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return time.Since(o.endedAt) < span
}

// cure is the error for a request that has waited for the bridge in vain.
func (o *outage) cure() error {
	o.mu.Lock()
	defer o.mu.Unlock()
	advice := "Check that it runs and that this machine can reach it"
	switch {
	case o.startErr != nil:
		advice = fmt.Sprintf("It could not be started (%v). Run bridge-client doctor", o.startErr)
	case tokenfile.IsLoopback(o.proxy.Bridge.Hostname()):
		advice = "Start it with bridge-server start"
	}
	return wire.Errorf(wire.CodeBridge, wire.ReasonUnreachable,
		"%s cannot be reached (%v), so this did not run. %s, and then try again; the agent needs no restart.", o.proxy.Peer, o.cause, advice)
}
