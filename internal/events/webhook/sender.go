// Package webhook sends signed messages to receivers, and only to public addresses. Begin with [Sender].
// It makes single attempts; package eventlog decides what to send, and when to try again.
package webhook

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/subtle"
	"crypto/tls"
	"encoding/base64"
	"encoding/json"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

const (
	// Timeout bounds one attempt.
	Timeout = 5 * time.Second
	// MaxURL is the longest address of a receiver.
	MaxURL = 2048
)

// Failure says why an attempt failed, in the extension's words. Nothing that a receiver said is in it.
type Failure struct {
	Category string
	Status   int  // 0 if there was no response
	Private  bool // the address is not allowed
}

// Final reports whether the receiver wants no further attempt at this message.
func (f *Failure) Final() bool {
	return f.Status == http.StatusGone || f.Status == http.StatusRequestEntityTooLarge
}

// Target is a subscription's receiver.
type Target struct {
	URL          string
	Subscription string
	Secrets      []string // a message has one signature for each
}

// CheckURL says what is wrong with a receiver's address, and returns its host. It never quotes it.
func CheckURL(address string) (string, error) {
	u, err := url.Parse(address)
	if err != nil || u.Scheme != "https" || u.Hostname() == "" || u.User != nil || len(address) > MaxURL {
		return "", errors.New("a webhook's URL must be https, with no credentials, and at most 2048 bytes")
	}
	return strings.ToLower(u.Hostname()), nil
}

// CheckSecret says what is wrong with a secret. It never quotes it.
func CheckSecret(secret string) error {
	encoded, ok := strings.CutPrefix(secret, "whsec_")
	if key, err := base64.StdEncoding.DecodeString(encoded); !ok || err != nil || len(key) < 24 || len(key) > 64 {
		return errors.New("a webhook's secret must be whsec_ and the base64 of 24 to 64 bytes")
	}
	return nil
}

// Sender posts messages to receivers. It is safe for concurrent use.
type Sender struct{ transport *http.Transport }

// NewSender returns a sender that uses no proxy and follows no redirect: either would reach an
// address that it has not checked.
func NewSender(network Network) *Sender { return &Sender{network.Transport()} }

// Transport returns a transport that reaches only the addresses which the network allows.
func (n Network) Transport() *http.Transport {
	return &http.Transport{
		DialContext: n.dial, TLSClientConfig: &tls.Config{RootCAs: n.RootCAs, MinVersion: tls.VersionTLS12},
		TLSHandshakeTimeout: Timeout, IdleConnTimeout: 4 * time.Second, MaxResponseHeaderBytes: 64 << 10, DisableCompression: true,
	}
}

// Close drops the idle connections.
func (s *Sender) Close() { s.transport.CloseIdleConnections() }

// Send makes one attempt, and returns the start of the receiver's answer.
func (s *Sender) Send(ctx context.Context, to Target, id string, body []byte) ([]byte, *Failure) {
	ctx, cancel := context.WithTimeout(ctx, Timeout)
	defer cancel()
	var inTLS atomic.Bool
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		TLSHandshakeStart: func() { inTLS.Store(true) },
		GotConn:           func(httptrace.GotConnInfo) { inTLS.Store(false) },
	})
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, to.URL, bytes.NewReader(body))
	var response *http.Response
	if err == nil {
		request.Header, err = to.header(id, body)
	}
	if err == nil {
		response, err = s.transport.RoundTrip(request)
	}
	switch timeout, ok := errors.AsType[net.Error](err); {
	case ok && timeout.Timeout():
		return nil, &Failure{Category: "timeout"}
	case err != nil && inTLS.Load():
		return nil, &Failure{Category: "tls_error"}
	case err != nil:
		return nil, &Failure{Category: "connection_refused", Private: errors.Is(err, errPrivate)}
	}
	defer response.Body.Close()
	answer, _ := io.ReadAll(io.LimitReader(response.Body, 4096)) // the status is what acknowledges
	switch status := response.StatusCode; status / 100 {
	case 2:
		return answer, nil
	case 5:
		return nil, &Failure{Category: "http_5xx", Status: status}
	default:
		return nil, &Failure{Category: "http_4xx", Status: status}
	}
}

func (to Target) header(id string, body []byte) (http.Header, error) {
	now := time.Now()
	var signatures []string
	for _, secret := range to.Secrets {
		signer, err := standardwebhooks.NewWebhook(secret)
		if err != nil {
			return nil, err
		}
		signature, err := signer.Sign(id, now, body)
		if err != nil {
			return nil, err
		}
		signatures = append(signatures, signature)
	}
	return http.Header{
		"Content-Type": {"application/json"}, "User-Agent": {"mcpbridge"}, "X-Mcp-Subscription-Id": {to.Subscription},
		"Webhook-Id": {id}, "Webhook-Timestamp": {strconv.FormatInt(now.Unix(), 10)}, "Webhook-Signature": {strings.Join(signatures, " ")},
	}, nil
}

// Verify has the receiver show that it wants deliveries, by echoing a challenge.
func (s *Sender) Verify(ctx context.Context, to Target) *Failure {
	challenge := rand.Text()
	body := wire.Object{}.WithText("type", "verification").WithText("challenge", challenge)
	answer, failure := s.Send(ctx, to, "msg_verification_"+rand.Text(), body.Raw())
	if failure != nil {
		return failure
	}
	var echo struct{ Challenge string }
	if json.Unmarshal(answer, &echo) != nil || subtle.ConstantTimeCompare([]byte(echo.Challenge), []byte(challenge)) != 1 {
		return &Failure{Category: "challenge_failed"}
	}
	return nil
}
