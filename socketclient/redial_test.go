package socketclient_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/coder/websocket"

	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
	"github.com/mcpbridge/mcpbridge/socketclient"
)

// closing opens a socket, perhaps says that it is attached, and closes it.
func closing(attached bool, code websocket.StatusCode) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if conn, err := websocket.Accept(w, r, nil); err == nil {
			if attached {
				_ = conn.Write(r.Context(), websocket.MessageText, wire.New(wire.MethodAttached, nil).Encode())
			}
			_ = conn.Close(code, "as scripted")
		}
	}
}

func answering(status int, header, value string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set(header, value)
		w.WriteHeader(status)
	}
}

// dials is what a host did until it stopped.
type dials struct {
	tokens, urls []string
	times        []time.Time
	causes       []error // the last is why it stopped
}

// dialScript runs a host against one answer for each dial, and after those a refusal.
func dialScript(t *testing.T, options socketclient.Options, script ...http.HandlerFunc) (d dials) {
	synctest.Test(t, func(t *testing.T) {
		var mu sync.Mutex
		listener, dial := testkit.Listen()
		server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			mu.Lock()
			answer := append(script, closing(false, wire.CloseUnauthorized))[min(len(d.times), len(script))]
			d.tokens = append(d.tokens, strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer "))
			d.urls, d.times = append(d.urls, r.Host+r.URL.Path), append(d.times, time.Now())
			mu.Unlock()
			answer(w, r)
		})}
		go func() { _ = server.Serve(listener) }()
		defer server.Close()
		options.Name, options.HTTPClient = "app", &http.Client{Transport: &http.Transport{DialContext: dial}}
		options.OnState = func(_ socketclient.State, cause error) {
			if cause != nil {
				d.causes = append(d.causes, cause)
			}
		}
		host, err := socketclient.Connect(t.Context(), whoCalls(), options)
		testkit.Check(t, err)
		testkit.Equal(t, errors.Is(host.Wait(), socketclient.ErrRefused), true)
		time.Sleep(time.Hour)
	})
	return d
}

// numbered returns the tokens t1, t2 and so on, but for these failures.
func numbered(failures map[int]error) socketclient.Options {
	n := 0
	return socketclient.Options{GetToken: func(context.Context) (string, error) {
		n++
		return fmt.Sprint("t", n), failures[n]
	}}
}

func TestExpiredTokenIsReplacedAndARefusedOneIsFinal(t *testing.T) {
	expiring := closing(true, wire.CloseUnauthorized)
	d := dialScript(t, numbered(nil), expiring, expiring)
	testkit.Equal(t, d.tokens, []string{"t1", "t2", "t3"})
	testkit.Contains(t, d.causes[0].Error(), "a new one is tried")

	d = dialScript(t, numbered(map[int]error{2: errors.New("offline")}), expiring, answering(http.StatusBadGateway, "Via", "proxy"), expiring)
	testkit.Equal(t, d.tokens, []string{"t1", "t3", "t4", "t5"})
	testkit.Contains(t, fmt.Sprint(d.causes), "offline", "its proxy answered HTTP 502")

	testkit.Equal(t, dialScript(t, numbered(map[int]error{2: socketclient.ErrRefused}), expiring).tokens, []string{"t1"})
	testkit.Equal(t, dialScript(t, numbered(nil), closing(true, wire.CloseConflict)).tokens, []string{"t1"})
	testkit.Equal(t, dialScript(t, socketclient.Options{Token: "fixed"}, expiring).tokens, []string{"fixed"})
}

func TestNoTokenFromTheFunctionIsNotMadeUpFromElsewhere(t *testing.T) {
	t.Setenv("MCPBRIDGE_TOKEN", "ambient")
	tokens := []string{"", "two\nlines", "good"}
	d := dialScript(t, socketclient.Options{GetToken: func(context.Context) (token string, _ error) {
		token, tokens = tokens[0], tokens[1:]
		return token, nil
	}})
	testkit.Equal(t, d.tokens, []string{"good"})
	testkit.Equal(t, strings.Contains(fmt.Sprint(d.causes), "lines"), false)
}

func TestBusyBridgeIsTriedLaterAndNoSoonerThanItAsks(t *testing.T) {
	d := dialScript(t, socketclient.Options{Token: testkit.Token},
		answering(http.StatusTooManyRequests, "Retry-After", "20"),
		func(w http.ResponseWriter, r *http.Request) {
			answering(http.StatusServiceUnavailable, "Retry-After", time.Now().Add(41*time.Second).UTC().Format(http.TimeFormat))(w, r)
		},
		answering(http.StatusServiceUnavailable, "Retry-After", "86400"),
		answering(http.StatusTooManyRequests, "Retry-After", "soon"),
		closing(false, wire.CloseTryLater))
	for i, least := range []time.Duration{20 * time.Second, 40 * time.Second, 5 * time.Minute, 0, 0} {
		if wait := d.times[i+1].Sub(d.times[i]); wait <= least || wait > least+4*time.Second {
			t.Errorf("wait %d was %v, want a little over %v", i, wait, least)
		}
		testkit.Contains(t, d.causes[i].Error(), "tried again later")
	}
}

func TestTokenFollowsNoRedirect(t *testing.T) {
	t.Setenv("MCPBRIDGE_BRIDGE", "http://127.0.0.1:7001")
	d := dialScript(t, socketclient.Options{Token: testkit.Token}, answering(http.StatusFound, "Location", "http://127.0.0.1:7002/other"))
	testkit.Equal(t, d.urls, []string{"127.0.0.1:7001/attach", "127.0.0.1:7001/attach"})
	testkit.Contains(t, d.causes[0].Error(), "redirect")
}
