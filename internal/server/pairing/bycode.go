package pairing

// A page does not say whose it is. So a user is shown no requests, and finds one by the code that the page shows.
// The request waits on the node that has the page's socket, which need not be the console's.

import (
	"fmt"
	"slices"
	"time"
)

// MaxSearches is how many codes one person may try in a minute, on one node.
const MaxSearches = 20

// Order is what a console asks of the node on which a request waits. With only a code it just finds the
// request. It crosses between nodes as JSON.
type Order struct {
	Code string
	// Token, if set, is given to the page.
	Token string `json:",omitempty"`
	Deny  bool   `json:",omitempty"`
	// ID must be the request's for a token or a denial to count, since two requests may have the same code.
	ID string `json:",omitempty"`
}

// Carry carries out an order, and returns its request. It returns nil if no such request waits here.
func (s *Store) Carry(o Order) *Request {
	requests := s.Requests()
	i := slices.IndexFunc(requests, func(r *Request) bool { return r.hasCode(o.Code) && (o.ID == "" || o.ID == r.ID) })
	if i < 0 {
		return nil
	}
	var err error
	switch {
	case o.Deny:
		err = s.Deny(o.ID)
	case o.Token != "":
		err = s.settle(o.ID, func(r *Request) error {
			r.granted <- o.Token
			return nil
		})
	}
	if err != nil {
		return nil
	}
	return requests[i]
}

// CountSearch refuses a person who tries too many codes. Whoever guessed one would make another's page their own.
func (s *Store) CountSearch(person string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if time.Since(s.searchesSince) >= time.Minute {
		s.searches, s.searchesSince = map[string]int{}, time.Now()
	}
	s.searches[person]++
	if s.searches[person] > MaxSearches {
		return fmt.Errorf("at most %d codes can be tried in a minute", MaxSearches)
	}
	return nil
}
