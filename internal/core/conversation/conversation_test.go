package conversation

import (
	"slices"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

func TestLogDropsTheSessionThatWasUsedLongestAgo(t *testing.T) {
	var l Log
	for i := range MaxRecords + 1 {
		l.Note(Request{Key: Key{Session: "0"}})
		l.Note(Request{Key: Key{Session: strconv.Itoa(i)}})
	}
	records := l.Records()
	has := func(session string) bool {
		return slices.ContainsFunc(records, func(r Record) bool { return r.Session == session })
	}
	if len(records) != MaxRecords || !has("0") || has("1") {
		t.Fatalf("%d records; the busiest is kept: %t; the oldest is kept: %t", len(records), has("0"), has("1"))
	}
}

func TestCommandInAnAgentsShellDoesNotEndItsConversation(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var l Log
		chat := Key{Session: "chat"}
		leave := l.Attend(Key{Session: "stdio-1"})
		l.Note(Request{Key: chat, Connection: "stdio-1", ClientInfo: wire.Raw(`{"name":"codex"}`), Tool: "a"})
		l.Note(Request{Key: chat, Connection: "mcp-1", ClientInfo: wire.Raw(`{"name":"mcpbridge"}`), Tool: "b"})
		l.Close(Key{Session: "mcp-1"})
		time.Sleep(2 * Idle)
		if live := Live(l.Records()); len(live) != 1 || live[0].Agent != "codex" || live[0].LastTool != "b" {
			t.Fatalf("got %+v", live)
		}
		leave()
		if live := Live(l.Records()); len(live) != 0 {
			t.Fatalf("got %+v", live)
		}
	})
}

func TestLogForgetsConversationsThatAreOverAndKeepsTheOthers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var l Log
		defer l.Attend(Key{Session: "open"})()
		l.Note(Request{Key: Key{Session: "in-open"}, Connection: "open"})
		l.Note(Request{Key: Key{Session: "in-closed"}, Connection: "closed"})
		l.Note(Request{Key: Key{Session: "no-stream"}})
		l.Close(Key{Session: "closed"})
		keptAfter := func(wait time.Duration, newcomer string, want ...string) {
			t.Helper()
			time.Sleep(wait)
			l.Note(Request{Key: Key{Session: newcomer}})
			var kept []string
			for _, r := range l.Records() {
				kept = append(kept, r.Session)
			}
			slices.Sort(kept)
			if !slices.Equal(kept, want) {
				t.Fatalf("got %q, want %q", kept, want)
			}
		}
		keptAfter(sweepEvery, "x", "in-open", "no-stream", "open", "x")
		keptAfter(Idle, "y", "in-open", "open", "y")
	})
}
