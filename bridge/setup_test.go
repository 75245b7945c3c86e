package bridge_test

import (
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"

	"github.com/mcpbridge/mcpbridge/attach"
	"github.com/mcpbridge/mcpbridge/bridge"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

func TestOnlyABrowserOnTheBridgesMachineLearnsOfItsDataDirectory(t *testing.T) {
	dir := t.TempDir()
	registry, err := attach.New(attach.Options{Data: dir})
	testkit.Check(t, err)
	defer registry.Close()
	handler, err := bridge.New(registry, bridge.Options{Token: testkit.Token})
	testkit.Check(t, err)
	ask := func(sender, host, forwardedFor string) []any {
		request := httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/api/console/setup", nil)
		request.RemoteAddr, request.Host = sender, host
		request.Header.Set("X-Forwarded-For", forwardedFor)
		response := httptest.NewRecorder()
		handler.ServeHTTP(response, request)
		testkit.Equal(t, response.Code, http.StatusOK)
		setup := wire.Raw(response.Body.Bytes())
		return []any{setup.Get("data").Text(), setup.Get("tokenFile").IsTrue()}
	}
	for _, token := range []string{"stale", testkit.Token} {
		testkit.Check(t, os.WriteFile(filepath.Join(dir, "token"), []byte(token), 0o600))
		testkit.Equal(t, ask("127.0.0.1:1", "localhost", ""), []any{dir, token == testkit.Token})
	}
	testkit.Equal(t, ask("192.0.2.1:1", "localhost", ""), []any{"", false})
	testkit.Equal(t, ask("127.0.0.1:1", "bridge.example", ""), []any{"", false})
	testkit.Equal(t, ask("127.0.0.1:1", "localhost", "192.0.2.1"), []any{"", false})
}

func TestARequestThatNamesAUserNeedsThatUsersCredential(t *testing.T) {
	runTeam(t, attach.Options{}, bridge.Options{}, func(t *testing.T, w *team) {
		const query = "tenant=acme&as-user=ada"
		user := func(tenant, name string) string {
			return w.order(testkit.Token, "?tenant="+tenant, `{"user":%q}`, name)
		}
		testkit.Equal(t, w.status(user("acme", "ada"), http.MethodGet, "/api/hosts?"+query), http.StatusOK)
		for _, token := range []string{testkit.Token, w.admin("acme"), user("acme", "bob"), user("bolt", "ada")} {
			testkit.Equal(t, w.status(token, http.MethodGet, "/api/hosts?"+query), http.StatusForbidden)
			testkit.Equal(t, w.closeCode("name=app&"+query, "", token), wire.CloseForbidden)
		}
	})
}
