package pairing

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

// Limits on requests to pair.
const (
	RequestLife         = 5 * time.Minute
	MaxWaiting          = 32
	MaxWaitingPerOrigin = 8
	MaxPerMinute        = 120
	MaxPerOriginMinute  = 20
)

// Why a request gets no token.
var (
	ErrDenied  = errors.New("the request to pair was denied")
	ErrExpired = fmt.Errorf("the request to pair was not approved within %v; reload to ask again", RequestLife)
	ErrTooMany = errors.New("too many requests to pair")

	// ErrGone is the answer to a console for a request that no longer waits.
	ErrGone = errors.New("that request is over; have the page ask again")
)

// codeLetters leaves out characters that look alike. Its length divides 256, so that each is equally
// likely.
const codeLetters = "23456789ABCDEFGHJKLMNPQRSTUVWXYZ"

// shownLetters is how much of a code a console is shown. The rest must still be read from the page.
const shownLetters = 2

// Page describes who asks to pair.
type Page struct {
	Origin string `json:"origin"`
	Name   string `json:"name"`
	Title  string `json:"title"`
	// Browser is in the words of [Browser].
	Browser string `json:"browser,omitempty"`
}

// Request is a page that waits for the user. Its whole code is known to the page alone, so whoever
// enters it has seen that page.
type Request struct {
	Page
	ID      string    `json:"id"`
	Expires time.Time `json:"expires"`
	Code    string    `json:"-"`
	// CodeStart tells two tabs of one page apart. No two requests that wait in a store have the same.
	CodeStart string `json:"codeStart,omitempty"`
	// FoundBy is set only in a console's own copy of a request. It is the code as it was entered there.
	FoundBy string `json:"foundBy,omitempty"`

	store   *Store
	granted chan string // closed if it is denied
}

type asked struct {
	origin string
	at     time.Time
}

// Ask opens a request. The caller must then call [Request.Wait].
func (s *Store) Ask(page Page) (*Request, error) {
	origin := page.Origin
	s.mu.Lock()
	defer s.mu.Unlock()
	s.asked = slices.DeleteFunc(s.asked, func(a asked) bool { return time.Since(a.at) >= time.Minute })
	switch {
	case len(s.asked) >= MaxPerMinute || count(s.asked, func(a asked) bool { return a.origin == origin }) >= MaxPerOriginMinute:
		return nil, fmt.Errorf("%w: the limit is %d a minute for an origin, and %d in all", ErrTooMany, MaxPerOriginMinute, MaxPerMinute)
	case len(s.requests) >= MaxWaiting || count(s.requests, func(r *Request) bool { return r.Origin == origin }) >= MaxWaitingPerOrigin:
		return nil, fmt.Errorf("%w: at most %d may wait for an origin, and %d in all", ErrTooMany, MaxWaitingPerOrigin, MaxWaiting)
	}
	code := newCode()
	for slices.ContainsFunc(s.requests, func(r *Request) bool { return r.CodeStart == code[:shownLetters] }) {
		code = newCode()
	}
	r := &Request{
		Page: page, ID: rand.Text()[:12], Expires: time.Now().Add(RequestLife),
		Code: code, CodeStart: code[:shownLetters], store: s, granted: make(chan string, 1),
	}
	s.asked, s.requests = append(s.asked, asked{origin, time.Now()}), append(s.requests, r)
	return r, nil
}

func count[T any](items []T, counts func(T) bool) (n int) {
	for _, item := range items {
		if counts(item) {
			n++
		}
	}
	return n
}

func newCode() string {
	code := make([]byte, 7)
	_, _ = rand.Read(code) // it never fails
	for i, b := range code {
		code[i] = codeLetters[int(b)%len(codeLetters)]
	}
	code[3] = '-'
	return string(code)
}

// Wait returns the token once the user approves. If ctx ends first, the request is withdrawn.
func (r *Request) Wait(ctx context.Context) (string, error) {
	ctx, cancel := context.WithDeadlineCause(ctx, r.Expires, ErrExpired)
	defer cancel()
	defer r.store.remove(r)
	select {
	case token, ok := <-r.granted:
		if !ok {
			return "", ErrDenied
		}
		return token, nil
	case <-ctx.Done():
		return "", context.Cause(ctx)
	}
}

func (s *Store) remove(r *Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.requests = slices.DeleteFunc(s.requests, func(other *Request) bool { return other == r })
}

// Requests returns those that wait, oldest first.
func (s *Store) Requests() []*Request {
	s.mu.Lock()
	defer s.mu.Unlock()
	return append([]*Request{}, s.requests...)
}

// hasCode reports whether code is the request's, as a person might type it.
func (r *Request) hasCode(code string) bool {
	plain := func(code string) string { return strings.Join(strings.Fields(strings.ReplaceAll(code, "-", "")), "") }
	return strings.EqualFold(plain(code), plain(r.Code))
}

// CheckCode refuses a code that is not the request's.
func (r *Request) CheckCode(code string) error {
	if !r.hasCode(code) {
		return errors.New("that is not the code which this page shows")
	}
	return nil
}

// Approve grants a request with a pairing in this store, if code is its code.
func (s *Store) Approve(id, code string) error {
	return s.settle(id, func(r *Request) error {
		if err := r.CheckCode(code); err != nil {
			return err
		}
		token, err := s.grantLocked(r.Page)
		if err == nil {
			r.granted <- token
		}
		return err
	})
}

// Deny turns a request down.
func (s *Store) Deny(id string) error {
	return s.settle(id, func(r *Request) error {
		close(r.granted)
		return nil
	})
}

// settle calls decide with a waiting request, and removes the request unless that fails.
func (s *Store) settle(id string, decide func(*Request) error) error {
	s.changing.Lock()
	defer s.changing.Unlock()
	requests := s.Requests()
	i := slices.IndexFunc(requests, func(r *Request) bool { return r.ID == id })
	if i < 0 {
		return ErrGone
	}
	if err := decide(requests[i]); err != nil {
		return err
	}
	s.remove(requests[i])
	return nil
}
