// Command copilot is a web app with a chat whose agent works in the user's own tab. From the repository's root:
//
//	npm start --prefix examples/copilot
//
// With OPENAI_BASE_URL, OPENAI_MODEL and perhaps OPENAI_API_KEY it uses that model, and otherwise a scripted one.
// This file mounts the bridge, login.go says who a user is, and chat.go is the agent's loop.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"net"
	"net/http"
	"time"

	"github.com/mcpbridge/mcpbridge/attach"
	"github.com/mcpbridge/mcpbridge/bridge"
)

// hostName is the name under which the page attaches.
const hostName = "app"

func main() {
	address := flag.String("listen", "127.0.0.1:7790", "the `address` to listen on")
	page := flag.String("page", "dist", "the `directory` of the built page")
	flag.Parse()
	log.Fatal(run(*address, *page))
}

func run(address, page string) error {
	model, err := modelFromEnvironment()
	if err != nil {
		return err
	}
	registry, err := attach.New(attach.Options{Audit: func(r attach.Record) {
		log.Printf("audit: %s %s %q: %s", r.Principal, r.Method, r.Name, r.Outcome)
	}})
	if err != nil {
		return err
	}
	defer registry.Close()
	logins := newLogins()
	handler, err := bridge.New(registry, bridge.Options{Authenticate: logins.identify, NoConsole: true})
	if err != nil {
		return err
	}
	chat := &chat{registry: registry, model: model}

	mux := http.NewServeMux()
	mux.Handle("/", http.FileServer(http.Dir(page)))
	mux.Handle("/bridge/", http.StripPrefix("/bridge", handler))
	mux.HandleFunc("POST /api/login", logins.logIn)
	mux.HandleFunc("POST /api/logout", logins.require(logins.logOut(handler)))
	mux.HandleFunc("POST /api/chat", logins.require(chat.serve))
	mux.HandleFunc("GET /api/me", logins.require(func(w http.ResponseWriter, _ *http.Request, user string) {
		writeJSON(w, map[string]string{"user": user, "model": model.describe()})
	}))

	listener, err := new(net.ListenConfig).Listen(context.Background(), "tcp", address)
	if err != nil {
		return err
	}
	fmt.Printf("%s\nOpen http://%s and log in as demo1 or demo2, with the password %s\n", model.describe(), listener.Addr(), logins.password)
	server := &http.Server{Handler: http.NewCrossOriginProtection().Handler(mux), ReadHeaderTimeout: time.Minute}
	return server.Serve(listener)
}
