package bridge_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"time"

	"github.com/mcpbridge/mcpbridge/attach"
	"github.com/mcpbridge/mcpbridge/bridge"
)

// send stands for a client of the server in which the bridge is mounted.
func send(handler http.Handler, token, method, path, body string) *httptest.ResponseRecorder {
	request, response := httptest.NewRequestWithContext(context.Background(), method, path, strings.NewReader(body)), httptest.NewRecorder()
	request.Header.Set("Authorization", "Bearer "+token)
	handler.ServeHTTP(response, request)
	return response
}

func Example() {
	registry, err := attach.New(attach.Options{})
	if err != nil {
		log.Fatal(err)
	}
	defer registry.Close()
	handler, err := bridge.New(registry, bridge.Options{Token: "operators-token"})
	if err != nil {
		log.Panic(err)
	}

	fmt.Print(send(handler, "operators-token", "GET", "/api/hosts", "").Body)
	fmt.Println(send(handler, "a-guess", "GET", "/api/hosts", "").Code)
	// Output:
	// {"hosts":[]}
	// 401
}

// The operator's token makes others, each for one tenant and with a scope.
func Example_tokens() {
	registry, err := attach.New(attach.Options{})
	if err != nil {
		log.Fatal(err)
	}
	defer registry.Close()
	handler, err := bridge.New(registry, bridge.Options{Token: "operators-token"})
	if err != nil {
		log.Panic(err)
	}

	var made struct{ ID, Token string }
	response := send(
		handler,
		"operators-token",
		"POST",
		"/api/tokens?tenant=acme",
		`{"ttl": "1h", "scope": {"call": {"tools": ["github_*"]}}}`,
	)
	if err := json.NewDecoder(response.Body).Decode(&made); err != nil {
		log.Panic(err)
	}
	fmt.Println("hosts:", send(handler, made.Token, "GET", "/api/hosts", "").Code)
	fmt.Println("tokens:", send(handler, made.Token, "GET", "/api/tokens", "").Code)
	send(handler, "operators-token", "DELETE", "/api/tokens/"+made.ID, "")
	fmt.Println("revoked:", send(handler, made.Token, "GET", "/api/hosts", "").Code)
	// Output:
	// hosts: 200
	// tokens: 403
	// revoked: 401
}

// A program with users of its own says who sent each request.
func ExampleIdentity() {
	logins := map[string]string{"adas-login": "ada"}
	registry, err := attach.New(attach.Options{})
	if err != nil {
		log.Fatal(err)
	}
	defer registry.Close()
	handler, err := bridge.New(registry, bridge.Options{Authenticate: func(r *http.Request) (*bridge.Identity, error) {
		user, ok := logins[strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")]
		if !ok {
			return nil, errors.New("not logged in")
		}
		return &bridge.Identity{Tenant: "acme", Subject: user, Expires: time.Now().Add(time.Hour), Scope: &bridge.Scope{
			Attach: &bridge.AttachScope{Names: []string{"editor"}, Sessions: []string{user}},
			Call:   &bridge.CallScope{Tools: []string{"editor_*"}, Sessions: []string{user}},
		}}, nil
	}})
	if err != nil {
		log.Panic(err)
	}
	fmt.Println(send(handler, "adas-login", "GET", "/api/hosts", "").Code)

	// When she logs out, refuse her from now on, and then end what she has open.
	delete(logins, "adas-login")
	fmt.Println(handler.Revoke(context.Background(), "acme", "ada"))
	fmt.Println(send(handler, "adas-login", "GET", "/api/hosts", "").Code)
	// Output:
	// 200
	// <nil>
	// 401
}
