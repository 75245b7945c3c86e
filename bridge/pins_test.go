package bridge_test

import (
	"fmt"
	"net/http"
	"net/url"
	"testing"
	"time"

	"github.com/mcpbridge/mcpbridge/attach"
	"github.com/mcpbridge/mcpbridge/bridge"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
	"github.com/mcpbridge/mcpbridge/internal/server/console"
	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

// conversations returns those that a console lists for a search.
func (w *team) conversations(pass, search string) wire.Raw {
	w.t.Helper()
	_, list := w.api(pass, "GET", "/api/console/conversations?search="+search, "")
	return list.Get("sessions")
}

// pinsOf returns the route for the pins of a listed conversation.
func pinsOf(conversation wire.Raw) string {
	query := url.Values{}
	for _, key := range []string{"session", "user", "principal"} {
		query.Set(key, conversation.Get(key).Text())
	}
	return "/api/console/pins?" + query.Encode()
}

func TestConsolesPinsOnCluster(t *testing.T) {
	testkit.RunOnCluster(t, TestConsolePinsAndUnpinsAConversation, TestUserSeesAndPinsOnlyTheirOwnConversations)
}

func TestConsolePinsAndUnpinsAConversation(t *testing.T) {
	runTeam(t, attach.Options{}, bridge.Options{}, func(t *testing.T, w *team) {
		w.join("outer", "name=app&instance=i&location=/a")
		w.join("inner", "name=app&instance=i&location=/a/b")
		w.join("elsewhere", "name=app&instance=far&location=/z")
		w.join("claimed", "name=app&instance=claimed&session=other")
		agent, pass := w.Sessionless("/mcp?session=s&project=/a/b"), w.Pass()
		for range 3 {
			testkit.Equal(t, w.from(agent, "app_t"), "inner")
		}
		listed := w.conversations(pass, "").Items()[0]
		testkit.Equal(t, []string{listed.Get("directory").Text(), string(listed.Get("calls"))}, []string{"/a/b", "3"})
		route := pinsOf(listed)
		_, choices := w.api(pass, "GET", route, "")
		testkit.Equal(t, testkit.Texts(choices, "title"), []string{"inner", "outer"})

		for _, unusable := range []string{"instance=far&location=/z", "instance=claimed", "instance=none", "instance="} {
			status, body := w.api(pass, "POST", route+"&host=app&"+unusable, "")
			testkit.Equal(t, status, http.StatusBadRequest)
			testkit.Contains(t, string(body), "has no instance")
		}
		testkit.Equal(t, w.status(pass, "POST", route+"&host=app&instance=i&location=/a"), http.StatusOK)
		testkit.Equal(t, w.from(agent, "app_t"), "outer")
		testkit.JSON(t, w.conversations(pass, "").Items()[0].Get("pins"), `[{"host":"app","instance":"i","location":"/a"}]`)
		testkit.Equal(t, w.from(w.Sessionless("/mcp?session=s2&project=/a/b"), "app_t"), "inner")

		testkit.Equal(t, w.status(pass, "DELETE", route+"&host=app"), http.StatusOK)
		testkit.Equal(t, w.from(agent, "app_t"), "inner")
	})
}

func TestUserSeesAndPinsOnlyTheirOwnConversations(t *testing.T) {
	runTeam(t, attach.Options{}, bridge.Options{}, func(t *testing.T, w *team) {
		ada, bob := w.user("ada"), w.user("bob")
		w.join("older", "name=wiki&instance=1")
		w.join("newer", "name=wiki&instance=2")
		w.join("bobs", "name=laptop&instance=i&as="+bob)
		for _, token := range []string{ada, bob, testkit.Token} {
			w.from(w.in(token, "c"), "wiki_t")
		}
		pass := w.pass(ada)
		own := w.conversations(pass, "")
		testkit.Equal(t, testkit.Texts(own, "user"), []string{"ada"})
		_, choices := w.api(pass, "GET", pinsOf(own.Items()[0]), "")
		testkit.Equal(t, testkit.Texts(choices, "title"), []string{"newer", "older"})

		const toOlder = "&host=wiki&instance=1"
		all := w.conversations(w.Pass(), "").Items()
		testkit.Equal(t, len(all), 3)
		stranger := w.pass(w.admin("acme"))
		testkit.Equal(t, len(w.conversations(stranger, "").Items()), 0)
		for _, conversation := range all {
			for _, method := range []string{"GET", "DELETE", "POST"} {
				route := pinsOf(conversation) + toOlder
				testkit.Equal(t, w.status(pass, method, route) == http.StatusOK, conversation.Get("user").Text() == "ada")
				testkit.Equal(t, w.status(stranger, method, route), http.StatusBadRequest)
			}
		}
		for token, want := range map[string]string{ada: "older", bob: "newer", testkit.Token: "newer"} {
			testkit.Equal(t, w.from(w.in(token, "c"), "wiki_t"), want)
		}

		// A console has no more than the token that it was opened with.
		narrow := w.pass(w.order(testkit.Token, "", `{"user":"ada","scope":{"call":{"tools":["laptop_t"]}}}`))
		listed := w.conversations(narrow, "").Items()[0]
		testkit.Equal(t, []string{listed.Get("lastTool").Text(), string(listed.Get("pins"))}, []string{"", "[]"})
		testkit.Equal(t, w.status(narrow, "DELETE", pinsOf(listed)+toOlder), http.StatusForbidden)
		bound := w.pass(w.order(testkit.Token, "", `{"user":"ada","scope":{"call":{"tools":["*"],"sessions":["other"]}}}`))
		testkit.Equal(t, len(w.conversations(bound, "").Items()), 0)
		testkit.Equal(t, w.status(bound, "DELETE", pinsOf(listed)+toOlder), http.StatusBadRequest)
	})
}

func TestConsoleListsTheLatestConversationsAndSearchesAll(t *testing.T) {
	runTeam(t, attach.Options{}, bridge.Options{}, func(t *testing.T, w *team) {
		for i := range console.MaxConversations + 1 {
			w.Sessionless(fmt.Sprintf("/mcp?session=Chat-%03d", i)).Do(wire.MethodPing, "{}")
			time.Sleep(time.Millisecond)
		}
		pass := w.Pass()
		_, list := w.api(pass, "GET", "/api/console/conversations", "")
		shown := testkit.Texts(list.Get("sessions"), "session")
		testkit.Equal(t, []any{len(shown), shown[0], string(list.Get("total"))}, []any{console.MaxConversations, "Chat-200", "201"})
		testkit.Equal(t, testkit.Texts(w.conversations(pass, "chat-000"), "session"), []string{"Chat-000"})
	})
}
