package bridge_test

import (
	"crypto/ed25519"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-jose/go-jose/v4"

	"github.com/mcpbridge/mcpbridge/attach"
	"github.com/mcpbridge/mcpbridge/bridge"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
	"github.com/mcpbridge/mcpbridge/internal/server/issuer"
	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

const (
	metadata  = "/.well-known/oauth-protected-resource"
	issuerURL = "https://id.example"
	publicURL = "https://bridge.example/base"
)

// provider is an OIDC provider that is its own HTTP transport.
type provider struct {
	t       *testing.T
	options bridge.Options
	key     atomic.Pointer[jose.JSONWebKey]
	down    atomic.Bool
	fetches atomic.Int64
	delay   time.Duration // of each answer
}

func newSigningKey(id string) *jose.JSONWebKey {
	_, private, _ := ed25519.GenerateKey(nil)
	return &jose.JSONWebKey{Key: private, KeyID: id}
}

func newProvider(t *testing.T, oidc bridge.OIDC) *provider {
	p := &provider{t: t}
	p.key.Store(newSigningKey("1"))
	oidc.Issuer, oidc.Client = issuerURL, &http.Client{Transport: p}
	p.options = bridge.Options{Token: testkit.Token, PublicURL: publicURL, OIDC: &oidc}
	return p
}

func withProvider(t *testing.T, oidc bridge.OIDC, test func(*testing.T, *team, *provider)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		p := newProvider(t, oidc)
		test(t, startTeam(t, attach.Options{}, p.options), p)
	})
}

func (p *provider) RoundTrip(r *http.Request) (*http.Response, error) {
	out := httptest.NewRecorder()
	time.Sleep(p.delay)
	switch {
	case p.down.Load():
		out.WriteHeader(http.StatusBadGateway)
	case r.URL.Path == "/keys":
		p.fetches.Add(1)
		fmt.Fprintf(out, `{"keys":[{"kty":"future"},%s]}`, wire.Marshal(p.key.Load().Public()))
	default:
		fmt.Fprintf(out, `{"issuer":%q,"jwks_uri":"%[1]s/keys"}`, issuerURL)
	}
	return out.Result(), nil
}

// sign returns a JWT of ada's that calls for an hour, but for these claims.
func (p *provider) sign(claims string, args ...any) string {
	return p.signWith(jose.SigningKey{Algorithm: jose.EdDSA, Key: p.key.Load()}, fmt.Sprintf(claims, args...))
}

func (p *provider) signWith(key jose.SigningKey, claims string) string {
	all := map[string]any{
		"iss":   issuerURL,
		"aud":   publicURL + "/mcp",
		"sub":   "ada",
		"scope": issuer.ScopeCall,
		"exp":   time.Now().Add(time.Hour).Unix(),
	}
	testkit.Check(p.t, json.Unmarshal([]byte(claims), &all))
	signer, err := jose.NewSigner(key, nil)
	testkit.Check(p.t, err)
	signed, err := signer.Sign(wire.Marshal(all))
	testkit.Check(p.t, err)
	jwt, err := signed.CompactSerialize()
	testkit.Check(p.t, err)
	return jwt
}

func TestOnlyAGoodJWTForThisBridgeGetsIn(t *testing.T) {
	withProvider(t, bridge.OIDC{Tenant: "{org.id}", Sessions: []string{"{sub}/*"}}, func(t *testing.T, w *team, p *provider) {
		const org = `"org":{"id":"acme"}`
		good := p.sign(`{%s}`, org)
		parts := strings.Split(good, ".")
		for jwt, why := range map[string]string{
			p.sign(`{%s,"aud":"https://other.example/mcp"}`, org):            "audience",
			p.sign(`{%s,"aud":"%s-2"}`, org, publicURL):                      "audience",
			p.sign(`{%s,"aud":"%s/mcp/app"}`, org, publicURL):                "audience",
			p.sign(`{%s,"aud":[]}`, org):                                     "audience",
			p.sign(`{%s,"iss":"https://other.example"}`, org):                "issuer",
			p.sign(`{%s,"exp":%d}`, org, time.Now().Unix()):                  "expired",
			p.sign(`{%s,"nbf":%d}`, org, time.Now().Add(time.Hour).Unix()):   "not valid yet",
			p.sign(`{%s,"exp":null}`, org):                                   "malformed",
			p.sign(`{%s,"sub":""}`, org):                                     "sub",
			p.sign(`{%s,"sub":"*"}`, org):                                    "characters",
			p.sign(`{%s,"sub":"ada/b"}`, org):                                "characters",
			p.sign(`{}`):                                                     "one tenant",
			p.sign(`{"org":{"id":["acme","bolt"]}}`):                         "one tenant",
			p.sign(`{"org":{"id":"default"}}`):                               "operator's tenant",
			p.sign(`{%s,"pad":%q}`, org, strings.Repeat("a", issuer.MaxJWT)): "limit",

			"eyJhbGciOiJub25lIn0." + parts[1] + ".":                                                  "algorithm",
			p.signWith(jose.SigningKey{Algorithm: jose.HS256, Key: make([]byte, 32)}, "{"+org+"}"):   "algorithm",
			p.signWith(jose.SigningKey{Algorithm: jose.EdDSA, Key: newSigningKey("1")}, "{"+org+"}"): "signed",
			parts[0] + "." + strings.Split(p.sign(`{"org":{"id":"bolt"}}`), ".")[1] + "." + parts[2]: "signed",
		} {
			status, body := w.api(jwt, "GET", "/api/hosts", "")
			if status != http.StatusUnauthorized || !strings.Contains(string(body), why) {
				t.Errorf("got %d %s, want 401 and %q", status, body, why)
			}
		}
		h := w.Host("name=app&tenant=acme", "t")
		for _, audience := range []string{"", "/", "/mcp", "/mcp/app?session=ada%2F1"} {
			jwt := p.sign(`{%s,"aud":["other",%q],"scope":null,"scp":[%q]}`, org, publicURL+audience, issuer.ScopeCall)
			m := h.Serve(w.Sessionless("/base/mcp/app?session=ada/1&as=" + jwt).Call("t"))
			testkit.Equal(t, m.Meta.Get(wire.MetaCaller).Text(), "oidc:acme:ada")
		}
		testkit.Failed(t, w.Sessionless("/mcp?session=bob/1&as="+good).Call("app_t").Next(), "forbidden", "no")
	})
}

func TestJWTThatComesDuringTheFirstReadOfKeysWaitsOnlyForThat(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, began := newProvider(t, bridge.OIDC{Tenant: "default"}), time.Now()
		p.delay = 100 * time.Millisecond
		w := startTeam(t, attach.Options{}, p.options)
		synctest.Wait()
		testkit.Equal(t, []any{w.status(p.sign(`{}`), "GET", "/api/hosts"), time.Since(began)}, []any{http.StatusOK, 2 * p.delay})
	})
}

func TestOAuthScopeGivesOnlyWhatTheOperatorHasSet(t *testing.T) {
	const all = `"scope":"mcpbridge:call mcpbridge:attach mcpbridge:administer"`
	withProvider(t, bridge.OIDC{Tenant: "default", Audience: "api"}, func(t *testing.T, w *team, p *provider) {
		jwt := p.sign(`{"aud":"api",%s}`, all)
		testkit.Equal(
			t,
			[]int{w.status(jwt, "GET", "/api/hosts"), w.status(jwt, "GET", "/api/tokens"), w.closeCode("name=app", "", jwt)},
			[]int{200, 403, 4403},
		)
		testkit.Equal(t, w.status(p.sign(`{}`), "GET", "/api/hosts"), http.StatusUnauthorized)
	})
	oidc := bridge.OIDC{
		Tenant:         "default",
		Names:          []string{"tab"},
		Sessions:       []string{"{sub}"},
		Tools:          []string{"{apps}_*"},
		Administrators: "groups=root",
	}
	withProvider(t, oidc, func(t *testing.T, w *team, p *provider) {
		user, admin := p.sign(`{%s,"apps":["tab"],"groups":["rooted"]}`, all), p.sign(`{%s,"groups":["root"]}`, all)
		tab := w.Host("name=tab&as="+user, "t")
		w.Host("name=app", "t")
		testkit.Equal(t, []any{w.Hosts()[1].Sessions, w.Sessionless("/mcp?as=" + user).Tools()}, []any{[]string{"ada"}, []string{"tab_t"}})
		for jwt, want := range map[string]int{user: 403, admin: 200, p.sign(`{"groups":["root"]}`): 403} {
			testkit.Equal(
				t,
				[]int{w.status(jwt, "GET", "/api/tokens"), w.status(jwt, "GET", "/metrics"), w.status(jwt, "GET", "/api/tokens?tenant=acme")},
				[]int{want, 403, 403},
			)
		}
		began, child, console := time.Now(), w.mint(admin, callsAll), w.Open("/api/console", testkit.URL, w.pass(admin))
		testkit.Equal(t, []any{int(tab.Closed().Code), int(console.Closed().Code), time.Since(began)}, []any{4401, 4401, time.Hour})
		testkit.Equal(t, w.status(child, "GET", "/api/hosts"), http.StatusUnauthorized)
	})
}

func TestSessionAndItsCallOutliveARefreshedJWT(t *testing.T) {
	withProvider(t, bridge.OIDC{Tenant: "default"}, func(t *testing.T, w *team, p *provider) {
		h, a := w.Host("name=app", "t"), w.Agent("/mcp?as="+p.sign(`{"exp":%d}`, time.Now().Unix()+60), `{}`)
		s, m := a.Call("app_t"), h.Expect(call)
		s.Body()
		testkit.Equal(t, a.Get(s.LastID()).Status(), http.StatusUnauthorized)
		a.Path = "/mcp?as=" + p.sign(`{"sub":"bob"}`)
		testkit.Equal(t, a.Get(s.LastID()).Status(), http.StatusNotFound)
		a.Path = "/mcp?as=" + p.sign(`{}`)
		h.Reply(m, `{"content":[]}`)
		testkit.Check(t, a.Get(s.LastID()).Next().Err())
	})
}

func TestProviderMayBeDownOrChangeItsKeysAndIsNotHammered(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newProvider(t, bridge.OIDC{Tenant: "acme"})
		p.down.Store(true)
		w, first := startTeam(t, attach.Options{}, p.options), p.sign(`{}`)
		status := func(jwt string) int { return w.status(jwt, "GET", "/api/hosts") }
		testkit.Equal(t, []int{status(testkit.Token), status(first), w.closeCode("name=app", "", first)}, []int{200, 503, 1013})
		p.down.Store(false)
		testkit.Equal(t, status(first), 200)

		before, began := p.fetches.Load(), time.Now()
		var flood sync.WaitGroup
		for i := range 40 {
			jwt := p.signWith(jose.SigningKey{Algorithm: jose.EdDSA, Key: newSigningKey(fmt.Sprint("made-up", i))}, `{}`)
			flood.Go(func() { testkit.Equal(t, []int{status(jwt), status(jwt)}, []int{401, 401}) })
		}
		flood.Wait()
		testkit.Equal(t, []any{p.fetches.Load() - before, time.Since(began)}, []any{int64(2), 2 * issuer.FetchGap})

		p.down.Store(true)
		time.Sleep(2 * issuer.KeyLife)
		testkit.Equal(t, status(p.sign(`{"sub":"bob"}`)), 200)
		p.down.Store(false)
		p.key.Store(newSigningKey("2"))
		second := p.sign(`{}`)
		testkit.Equal(t, []int{status(second), status(first)}, []int{200, 401})
		p.key.Store(newSigningKey("3"))
		time.Sleep(issuer.KeyLife + time.Second)
		testkit.Equal(t, status(second), 401)
	})
}

func TestChallengesLeadToMetadataThatAnyPageCanRead(t *testing.T) {
	withProvider(t, bridge.OIDC{Tenant: "acme"}, func(t *testing.T, w *team, p *provider) {
		const rest = `scope="mcpbridge:call", resource_metadata="` + publicURL + metadata + `/mcp/app?session=s"`
		for header, want := range map[string]string{
			"": "401 ", "Bearer wrong": `401 error="invalid_token", `, "Bearer " + p.sign(`{"scope":"openid"}`): `403 error="insufficient_scope", `,
		} {
			s := w.Request("POST", "/base/mcp/app?session=s", "{}", "Authorization", header)
			testkit.Equal(t, fmt.Sprint(s.Status(), strings.TrimPrefix(s.Header().Get("WWW-Authenticate"), `Bearer realm="mcpbridge",`)), want+rest)
		}
		for path, resource := range map[string]string{
			metadata + "/base": "", metadata + "/base/mcp": "/mcp", "/base" + metadata + "/mcp/app?session=s": "/mcp/app?session=s",
			metadata + "/mcp": "/mcp", metadata + `/base/mcp?a="`: "/mcp",
		} {
			s := w.Request("GET", path, "", "Authorization", "", "Origin", site)
			testkit.JSON(t, []byte(s.Body()), fmt.Sprintf(`{"resource":%q,"resource_name":"mcpbridge","authorization_servers":[%q],
				"scopes_supported":["mcpbridge:call"],"bearer_methods_supported":["header"]}`, publicURL+resource, issuerURL))
			preflight := w.Request("OPTIONS", path, "", "Origin", site, "Access-Control-Request-Headers", "mcp-protocol-version").Header()
			testkit.Equal(
				t,
				[]string{s.Header().Get("Access-Control-Allow-Origin"), preflight.Get("Access-Control-Allow-Headers")},
				[]string{"*", "mcp-protocol-version"},
			)
		}
	})
	testkit.Run(t, func(t *testing.T, b *testkit.Bridge) {
		testkit.Equal(t, b.Request("GET", metadata, "").Status(), http.StatusNotFound)
	})
}

func TestBadOIDCSettingsAreRefused(t *testing.T) {
	registry, err := attach.New(attach.Options{})
	testkit.Check(t, err)
	defer registry.Close()
	for want, oidc := range map[string]bridge.OIDC{
		"public URL":      {Issuer: issuerURL, Tenant: "a"},
		"https":           {Issuer: "http://id.example", Audience: "a", Tenant: "a"},
		"needs a tenant":  {Issuer: issuerURL, Audience: "a"},
		"one {claim}":     {Issuer: issuerURL, Audience: "a", Tenant: "{org"},
		"right after it":  {Issuer: issuerURL, Audience: "a", Tenant: "a", Sessions: []string{"{sub}*"}},
		"a host name is":  {Issuer: issuerURL, Audience: "a", Tenant: "a", Names: []string{"My App"}},
		"claim and its v": {Issuer: issuerURL, Audience: "a", Tenant: "a", Administrators: "root"},
	} {
		_, err := bridge.New(registry, bridge.Options{OIDC: &oidc})
		testkit.Contains(t, fmt.Sprint(err), want)
	}
}
