package eventlog_test

import (
	"bytes"
	"database/sql"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mcpbridge/mcpbridge/attach"
	"github.com/mcpbridge/mcpbridge/bridge"
	"github.com/mcpbridge/mcpbridge/internal/core/store"
	"github.com/mcpbridge/mcpbridge/internal/events/eventlog"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

func numbers(from, through int) (all []int) {
	for n := from; n <= through; n++ {
		all = append(all, n)
	}
	return all
}

func told(from, through int) string { return strings.Trim(fmt.Sprint(numbers(from, through)), "[]") }

func copyOf(t *testing.T, dir string) string {
	synctest.Wait()
	copied := filepath.Join(t.TempDir(), "copy")
	testkit.Check(t, os.CopyFS(copied, os.DirFS(dir)))
	return copied
}

// startOn starts a bridge on a directory that has a subscription, whose host is asked to go on from a cursor.
func startOn(t *testing.T, dir, hostCursor string) (*testkit.Bridge, *source) {
	b := testkit.Start(t, attach.Options{Data: dir}, bridge.Options{})
	h := attachSource(b, "", "push")
	h.accept(t, `"`+hostCursor+`"`, `"cursor":"`+hostCursor+`"`)
	return b, h
}

func from(b *testkit.Bridge, cursor wire.Raw) *poller {
	return &poller{b.Stateless("/mcp", `{}`), cursor}
}

func TestCursorOfAnUndoneHistoryGetsAGapAndThenAllThatIsNew(t *testing.T) {
	for _, copied := range []string{"while it runs", "while it is stopped"} {
		t.Run(copied, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				dir := t.TempDir()
				b := testkit.Start(t, attach.Options{Data: dir}, bridge.Options{})
				h := attachSource(b, "", "push")
				p := startPoller(t, b.Stateless("/mcp", `{}`), func() { h.accept(t, "null", `"cursor":"c0"`) })
				h.emit(numbers(1, 10)...)
				testkit.Equal(t, p.story(""), told(1, 10))
				atTheCopy, backup := p.cursor, copyOf(t, dir)
				if copied == "while it is stopped" {
					b.Close()
					backup = copyOf(t, dir)
					time.Sleep(time.Second)
					b, h = startOn(t, dir, "c10")
					p = from(b, p.cursor)
				}
				h.emit(numbers(11, 110)...)
				testkit.Equal(t, p.story(""), told(11, 110))
				b.Close()
				time.Sleep(time.Second)

				b, h = startOn(t, backup, "c10")
				testkit.Equal(t, from(b, p.cursor).story(""), "gap:rerouted")
				h.emit(numbers(201, 350)...)
				after := from(b, p.cursor)
				testkit.Equal(t, after.story(""), "gap:rerouted "+told(201, 350))
				testkit.Equal(t, from(b, atTheCopy).story(""), told(201, 350))
				b.Close()

				b, _ = startOn(t, backup, "c350") // a restart changes none of that
				testkit.Equal(t, from(b, p.cursor).story(""), "gap:rerouted "+told(201, 350))
				testkit.Equal(t, from(b, after.cursor).story(""), "")
				// This is what bridge-client of the last release demands of a cursor file.
				testkit.Equal(t, regexp.MustCompile(`^[A-Z0-9]+\.\d+\.\d+$`).MatchString(after.cursor.Text()), true)
			})
		})
	}
}

func TestCursorOfTheLastReleaseWorksUnlessItIsAheadOfTheCopy(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		b := testkit.Start(t, attach.Options{Data: dir}, bridge.Options{})
		h, _ := subscribed(t, b, "")
		h.emit(1, 2, 3)
		b.Close()
		db, err := sql.Open("sqlite", filepath.Join(dir, store.File))
		testkit.Check(t, err)
		_, err = db.ExecContext(t.Context(), `DELETE FROM branches`) // as a migrated database has none
		testkit.Check(t, err)
		var epoch string
		testkit.Check(t, db.QueryRowContext(t.Context(), `SELECT value FROM meta WHERE name = 'epoch'`).Scan(&epoch))
		testkit.Check(t, db.Close())

		b, h = startOn(t, dir, "c3")
		h.emit(4, 5, 6)
		for position, want := range map[int]string{2: "2 3 4 5 6", 4: "4 5 6", 6: "gap:rerouted 4 5 6"} {
			testkit.Equal(t, from(b, wire.String(fmt.Sprint(epoch, ".1.", position))).story(""), want)
		}
	})
}

func TestWebhookHearsOfARestoreAndNoMessageIDIsUsedAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, dir := startReceiver(t), t.TempDir()
		b := r.bridge(dir)
		h, _ := subscribed(t, b, "")
		testkit.Check(t, subscribe(b, hookURL, secret, "").Err())
		backup := copyOf(t, dir)
		h.emit(1)
		undone := r.next(secret)
		b.Close()

		b = r.bridge(backup)
		h = attachSource(b, "", "push")
		h.accept(t, `"c0"`, `"cursor":"c0"`)
		h.emit(2)
		fresh := r.next(secret)
		testkit.Equal(t, fresh.header.Get("Webhook-Id") != undone.header.Get("Webhook-Id"), true) // or the receiver would drop it
		for want, last := range map[bool]post{true: undone, false: fresh} {
			refreshed := subscribe(b, hookURL, secret, `,"cursor":`+string(last.body.Get("cursor")))
			testkit.Equal(t, refreshed.Body.Get("truncated").IsTrue(), want)
		}
	})
}

func TestReadersGetAGapForDamageAndGoOn(t *testing.T) {
	for _, how := range []string{wire.MethodPollEvents, wire.MethodStreamEvents} {
		synctest.Test(t, func(t *testing.T) {
			dir := t.TempDir()
			b := testkit.Start(t, attach.Options{Data: dir}, bridge.Options{})
			h := attachSource(b, "", "push")
			p := startPoller(t, b.Stateless("/mcp", `{}`), func() { h.accept(t, "null", `"cursor":"c0"`) })
			h.emit(numbers(1, 200)...)
			b.Close()
			content, err := os.ReadFile(filepath.Join(dir, store.File))
			testkit.Check(t, err)
			page := bytes.LastIndex(content, []byte(`{"n":100}`)) &^ 4095
			clear(content[page : page+4096])
			testkit.Check(t, os.WriteFile(filepath.Join(dir, store.File), content, 0o600))

			b, h = startOn(t, dir, "c200")
			bystander := b.Stateless("/mcp", `{}`).Start(wire.MethodStreamEvents, `{"name":"app.tick"}`)
			bystander.Expect(wire.MethodEventsActive)
			var got string
			if how == wire.MethodPollEvents {
				got = from(b, p.cursor).story("")
			} else {
				s := b.Stateless("/mcp", `{}`).Start(how, `{"name":"app.tick","cursor":%s}`, p.cursor)
				time.Sleep(time.Second)
				got = strings.TrimPrefix(story(s), "active ")
			}
			words := strings.Fields(got)
			before := slices.Index(words, "gap:damaged")
			after := len(words) - before - 1
			testkit.Equal(t, got, told(1, before)+" gap:damaged "+told(201-after, 200))
			testkit.Equal(t, before+after > 150, true)

			h.accept(t, `"c200"`, `"cursor":"c200"`)
			h.emit(201)
			time.Sleep(time.Second)
			testkit.Equal(t, story(bystander), "201")
		})
	}
}

func TestEventWithANULCannotPassForDamage(t *testing.T) {
	dir := t.TempDir()
	testkit.RunWith(t, attach.Options{Data: dir}, bridge.Options{}, func(t *testing.T, b *testkit.Bridge) {
		h, _ := subscribed(t, b, "")
		h.push("event", strings.Replace(occurrence(1), `"n"`, "\"x\":\"\x00\",\"n\"", 1))
		h.push("event", strings.Replace(occurrence(2), `"n"`, `"x":"\u0000","n"`, 1))
		synctest.Wait()
		b.Close()
		testkit.Check(t, store.VerifyFile(t.Context(), filepath.Join(dir, store.File)))
	})
}

func TestIdleSourcesMakeRoomAndTheirReadersMissNothing(t *testing.T) {
	testkit.Run(t, func(t *testing.T, b *testkit.Bridge) {
		h, a := attachSource(b, "", "push"), b.Stateless("/mcp", `{}`)
		held := a.Start(wire.MethodStreamEvents, `{"name":"app.tick","arguments":{"b":"held"}}`)
		h.accept(t, "null", `"cursor":"c0"`)
		heldStream := h.stream
		p := startPoller(t, a, func() { h.accept(t, "null", `"cursor":"c0"`) })
		h.emit(1)
		for i := range eventlog.MaxSourcesPerHost { // the last two find the host full
			s := a.Start(wire.MethodPollEvents, `{"name":"app.tick","arguments":{"a":%d}}`, i)
			h.accept(t, "null", `"cursor":"c0"`)
			testkit.Check(t, s.Next().Err())
		}
		testkit.Equal(t, p.story(""), "1")
		h.accept(t, `"c1"`, `"cursor":"c1"`) // it was the first to make room
		h.emit(2)
		testkit.Equal(t, p.story(""), "2")
		h.stream = heldStream
		h.emit(3)
		testkit.Equal(t, story(held), "active 3")
	})
}
