package store

import (
	"testing"
	"time"
)

var fixtureSession = Session{
	Key: "k", Principal: "default", Node: "old", Used: fromMillis(1_700_000_000_000),
	State: `{"Version":1,"Revision":"2025-11-25","Level":"info","Info":{"name":"a"},"Capabilities":{}}`,
}

func checkFixtureSession(t *testing.T, s *Store, version int) {
	var want *Session
	if version >= 5 {
		want = &fixtureSession
	}
	equal(t, must(s.Session("k", time.Time{})), want)
}

func sessionsAreClaimedOnceAndStayDeleted(t *testing.T, reopen func() *DB) {
	s, other, first := reopen().Tenant("default"), reopen().Tenant("acme"), fixtureSession
	found := func(s *Store, key string) bool { return must(s.Session(key, time.Time{})) != nil }
	equal(t, s.AddSession(first), nil)
	equal(t, must(reopen().Tenant("default").Session("k", time.Time{})), &first)
	equal(t, must(s.Session("k", first.Used)), nil)
	equal(t, found(other, "k"), false)

	equal(t, []bool{must(s.ClaimSession("k", "old", "a")), must(s.ClaimSession("k", "old", "b"))}, []bool{true, false})
	equal(t, must(s.Session("k", first.Used)).Node, "a")
	equal(t, s.DeleteSession("k"), nil)
	equal(t, s.UpdateSession(first), nil)
	equal(t, found(s, "k"), false)

	for i, key := range []string{"expired", "oldest", "ada", "newest"} {
		row := Session{Key: key, Principal: key, Used: first.Used.Add(time.Duration(i) * time.Hour)}
		equal(t, s.AddSession(row), nil)
		equal(t, other.AddSession(row), nil)
	}
	equal(t, s.TrimSessions(first.Used.Add(time.Minute), 2), nil)
	equal(t, []bool{found(s, "expired"), found(s, "oldest"), found(s, "ada")}, []bool{false, false, true})
	equal(t, s.DeleteSessionsOf("ada"), nil)
	equal(t, []bool{found(s, "ada"), found(s, "newest")}, []bool{false, true})
	equal(t, []bool{found(other, "expired"), found(other, "oldest"), found(other, "ada")}, []bool{false, true, true})
}
