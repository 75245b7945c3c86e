package main

import (
	"crypto/rand"
	"crypto/subtle"
	"errors"
	"net/http"
	"slices"
	"sync"

	"github.com/mcpbridge/mcpbridge/bridge"
)

const cookieName = "copilot_login"

// users stands in for your user store. A name becomes a session pattern below, so it must have no *.
var users = []string{"demo1", "demo2"}

// logins stands in for your app's own logins. Only identify has to do with the bridge.
type logins struct {
	password string   // of every user, made anew at each start
	byCookie sync.Map // of the cookie's value to the user
}

// userHandler serves a request of a user who has logged in.
type userHandler func(w http.ResponseWriter, r *http.Request, user string)

func newLogins() *logins { return &logins{password: rand.Text()[:12]} }

// identify tells the bridge who has dialled. A user's tab may attach under one name, and gets only that
// user's calls. It may not call anything itself.
func (l *logins) identify(r *http.Request) (*bridge.Identity, error) {
	user, ok := l.userOf(r)
	if !ok {
		return nil, errors.New("not logged in")
	}
	attach := &bridge.AttachScope{Names: []string{hostName}, Sessions: []string{user}}
	return &bridge.Identity{Subject: user, Scope: &bridge.Scope{Attach: attach}}, nil
}

func (l *logins) userOf(r *http.Request) (string, bool) {
	cookie, err := r.Cookie(cookieName)
	if err != nil {
		return "", false
	}
	found, _ := l.byCookie.Load(cookie.Value)
	user, ok := found.(string)
	return user, ok
}

func (l *logins) require(serve userHandler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		user, ok := l.userOf(r)
		if !ok {
			http.Error(w, "Log in first.", http.StatusUnauthorized)
			return
		}
		serve(w, r, user)
	}
}

func (l *logins) logIn(w http.ResponseWriter, r *http.Request) {
	var form struct{ User, Password string }
	if !readJSON(w, r, &form) {
		return
	}
	if subtle.ConstantTimeCompare([]byte(form.Password), []byte(l.password)) != 1 || !slices.Contains(users, form.User) {
		http.Error(w, "The user or the password is wrong.", http.StatusUnauthorized)
		return
	}
	value := rand.Text()
	l.byCookie.Store(value, form.User)
	//nolint:gosec // The example is served over plain HTTP on loopback. Behind TLS, set Secure.
	http.SetCookie(w, &http.Cookie{Name: cookieName, Value: value, Path: "/", HttpOnly: true, SameSite: http.SameSiteStrictMode})
	writeJSON(w, struct{}{})
}

// logOut also closes the user's sockets. Tabs that have another login dial again by themselves.
func (l *logins) logOut(b *bridge.Bridge) userHandler {
	return func(w http.ResponseWriter, r *http.Request, user string) {
		if cookie, err := r.Cookie(cookieName); err == nil {
			l.byCookie.Delete(cookie.Value)
		}
		if err := b.Revoke(r.Context(), "", user); err != nil {
			http.Error(w, "Your other tabs could not be detached.", http.StatusInternalServerError)
			return
		}
		writeJSON(w, struct{}{})
	}
}
