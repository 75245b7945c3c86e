package ident

// Two users may give their conversations the same ID. Inside the bridge a session is therefore known by its key,
// which holds the user too. Whatever is kept by session, such as pins, patterns, tasks and event sources, is thus
// each user's own. Agents and personal hosts use plain IDs; a shared host sees keys.

import (
	"errors"
	"net/url"
	"strings"
)

// MaxUser is the longest name of a user, in bytes.
const MaxUser = 128

// keyPrefix begins a key that differs from its ID. Keys are stored, so their form must not change.
const keyPrefix = "@user/"

// CheckUser says what is wrong with a user's name, if anything.
func CheckUser(name string) error {
	if name == "" {
		return errors.New("a user needs a name")
	}
	return checkText("a user's name", name, MaxUser)
}

// SessionKey returns the key of a user's session. With no user that is the ID itself, unless the ID looks like a
// key: no two pairs have the same key, so nobody can name another's session. The empty ID stands for all
// sessions of the user.
func SessionKey(user, id string) string {
	if user == "" && !strings.HasPrefix(id, keyPrefix) {
		return id
	}
	return keyPrefix + url.QueryEscape(user) + "/" + id
}

// SplitSession undoes [SessionKey].
func SplitSession(key string) (user, id string) {
	rest, isKey := strings.CutPrefix(key, keyPrefix)
	if !isKey {
		return "", key
	}
	escaped, id, found := strings.Cut(rest, "/")
	user, err := url.QueryUnescape(escaped)
	if !found || err != nil {
		return "", key
	}
	return user, id
}

// UserOf returns the user of a session's key, or the empty string.
func UserOf(key string) string {
	user, _ := SplitSession(key)
	return user
}

// IDOf returns the session's ID as its agent gave it.
func IDOf(key string) string {
	_, id := SplitSession(key)
	return id
}

// CheckSessionKey is [CheckSession] for what a host names, which may be a key.
func CheckSessionKey(key string) error {
	if len(key) > len(keyPrefix)+3*MaxUser+1+MaxText {
		return CheckSession(key)
	}
	user, id := SplitSession(key)
	if err := checkText("a user's name", user, MaxUser); err != nil {
		return err
	}
	return CheckSession(id)
}

// SessionFor returns how a host knows a session: a personal host by its ID, and a shared one by its key.
func (h Labels) SessionFor(key string) string {
	if h.User == "" {
		return key
	}
	return IDOf(key)
}
