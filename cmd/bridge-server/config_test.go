package main

import (
	"bytes"
	"flag"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/spf13/pflag"
	"go.uber.org/goleak"
	"go.yaml.in/yaml/v3"

	"github.com/mcpbridge/mcpbridge/attach"
	"github.com/mcpbridge/mcpbridge/bridge"
	"github.com/mcpbridge/mcpbridge/internal/base/tokenfile"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
	"github.com/mcpbridge/mcpbridge/internal/test/servers"
	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var writeSchema = flag.Bool("write-schema", false, "write the schema of the config file anew")

const schemaFile = "../../docs/server.schema.json"

func read(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	testkit.Check(t, err)
	return string(content)
}

// load returns the settings that a config file and arguments give.
func load(t *testing.T, text string, args ...string) (*settings, *pflag.FlagSet, error) {
	t.Helper()
	path, s := filepath.Join(t.TempDir(), "bridge.yaml"), &settings{}
	testkit.Check(t, os.WriteFile(path, []byte(text), 0o600))
	flags := s.command().Flags()
	testkit.Check(t, flags.Parse(append(args, "--config", path)))
	return s, flags, s.load(flags)
}

func TestSchemaIsThatOfTheFlags(t *testing.T) {
	want := configFormat(new(settings).command().Flags(), map[string]*attach.Limits{}).Schema("The config file of bridge-server")
	if *writeSchema {
		testkit.Check(t, os.WriteFile(schemaFile, want, 0o644))
	}
	if read(t, schemaFile) != string(want) {
		t.Fatal("the flags have changed; run: go test ./cmd/bridge-server -write-schema")
	}
}

func TestManualNamesEachFlag(t *testing.T) {
	manual := read(t, "../../docs/server.md")
	new(settings).command().Flags().VisitAll(func(f *pflag.Flag) {
		if !regexp.MustCompile("`--" + f.Name + "[ `]").MatchString(manual) {
			t.Errorf("docs/server.md does not have --%s", f.Name)
		}
	})
}

func TestSchemaAndServerAgreeOnTheManualsFilesAndOnBadOnes(t *testing.T) {
	t.Setenv(tokenfile.Variable, testkit.Token)
	schema, err := jsonschema.NewCompiler().Compile(schemaFile)
	testkit.Check(t, err)
	files := map[string]bool{
		read(t, "../../examples/cluster/bridge.yaml"): true, "max-message: 4096\nreserve: one\nretain: 1h30m": true,
		"max-calls: 0": false, "max-calls: 7.0": true, "retain: 7d": false,
		"log-format: xml": false, "max-message: 1MB": false, "config: other": false,
		"tenants: {a: {listen: ':1'}}": false, "tenants: {'': {}}": false, "listen: 7777": false,
	}
	manual := read(t, "../../docs/server.md") + read(t, "../../docs/operating.md")
	blocks := regexp.MustCompile("(?s)```yaml\n(# bridge.yaml\n.*?)```").FindAllStringSubmatch(manual, -1)
	testkit.Equal(t, len(blocks), 2)
	for _, block := range blocks {
		files[block[1]] = true
	}
	for text, valid := range files {
		var document any
		testkit.Check(t, yaml.Unmarshal([]byte(text), &document))
		document, err = jsonschema.UnmarshalJSON(bytes.NewReader(wire.Marshal(document)))
		testkit.Check(t, err)
		_, _, err = load(t, text)
		if bySchema := schema.Validate(document); (err == nil) != valid || (bySchema == nil) != valid {
			t.Errorf("%s\nthe server says %v\nthe schema says %v", text, err, bySchema)
		}
	}
}

func TestNginxIsConfiguredAsItIsTested(t *testing.T) {
	for _, path := range []string{"../../docs/operating.md", "../../examples/cluster/nginx.conf"} {
		testkit.Contains(t, regexp.MustCompile(`(?m)^ +`).ReplaceAllString(read(t, path), ""), servers.UpgradeMap, servers.ProxyDirectives)
	}
}

func TestEachLimitReachesItsField(t *testing.T) {
	const limits = "max-sockets: 1, max-sessions: 2, max-calls: 3, max-request-rate: 4, " +
		"max-attach-rate: 5, max-subscriptions: 6, max-stored-bytes: 7GiB"
	s, _, err := load(t, "{"+limits+", tenants: {a: {"+limits+"}, b: {max-calls: 1_000}}}")
	testkit.Check(t, err)
	want := attach.Limits{Sockets: 1, Sessions: 2, Calls: 3, RequestRate: 4, AttachRate: 5, Subscriptions: 6, StoredBytes: 7 << 30}
	testkit.Equal(t, s.registry.Limits, want)
	testkit.Equal(t, s.registry.TenantLimits, map[string]attach.Limits{"a": want, "b": {Calls: 1000}})
}

func TestBadSettingIsRefusedWithItsPlace(t *testing.T) {
	t.Setenv(tokenfile.Variable, "")
	for text, want := range map[string]string{
		"\nkeepalive: 0s":               "bridge.yaml:2: keepalive: it must be positive",
		"drain-delay: -1s":              "bridge.yaml:1: drain-delay: it must not be negative",
		"listen: localhost:99999":       "listen: it takes an address and a port",
		"name-length: 10":               "name-length: the name length must be from 43 to 64",
		"reserve: [ok, Not OK]":         "reserve: a reserved name",
		"allow-origin: example.com":     "allow-origin: an allowed origin is",
		"public-url: example.com":       "public-url: the public URL must be",
		"allow-webhook: intranet":       "allow-webhook: it takes an address or a range",
		"tls-cert: cert.pem":            "tls-cert: it needs --tls-key",
		"tls-key: key.pem":              "tls-key: it needs --tls-cert",
		"nats: nats://a":                "nats: it needs --database",
		"no-auth: true\nlisten: ':777'": "no-auth: --no-auth is refused",
		"mcpServers: {}":                "bridge-client --config",

		"database: postgres://a\nnats: nats://a": "bridge.yaml:2: nats: it needs MCPBRIDGE_TOKEN",
	} {
		_, _, err := load(t, text)
		testkit.Contains(t, fmt.Sprint(err), want)
	}
	for _, name := range []string{"--database", "--nats", "--audit"} {
		_, _, err := load(t, "{}", name+"=")
		testkit.Contains(t, fmt.Sprint(err), name+": ")
	}
}

func TestOIDCSettingsAreCheckedWithoutTheProvider(t *testing.T) {
	provider := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("the provider was contacted") }))
	defer provider.Close()
	issuer := "oidc-issuer: " + provider.URL + "\n"
	for text, want := range map[string]string{
		"oidc-tenant: acme":          "bridge.yaml:1: oidc-tenant: it needs --oidc-issuer",
		issuer + "oidc-tenant: acme": "bridge.yaml:1: oidc-issuer: OIDC needs the bridge's public URL",
		issuer + "oidc-audience: a":  "tenant",
		issuer + "no-auth: true":     "it does not go with --no-auth",
	} {
		_, _, err := load(t, text)
		testkit.Contains(t, fmt.Sprint(err), want)
	}
	s, _, err := load(t, issuer+"oidc-audience: a\noidc-tenant: acme")
	testkit.Check(t, err)
	testkit.Equal(t, s.bridge.OIDC, &bridge.OIDC{Issuer: provider.URL, Audience: "a", Tenant: "acme"})
}

func TestPasswordIsNeverShownHoweverItIsWritten(t *testing.T) {
	t.Setenv(tokenfile.Variable, testkit.Token)
	for credentials, valid := range map[string]bool{
		"me:s3cret": true, "s3cret": true, "me:a@s3cret": true, "me:s3cret%2F": true,
		"me:s3cret/x": false, "me:1/s3cret": false, "me:1?s3cret": false, "me:1#s3cret": false, "me:s3cret%": false, "me:s3cret x": false,
	} {
		s, flags, err := load(t, "{}",
			"--database", "postgres://"+credentials+"@db/x?sslpassword=s3cret", "--nats", "nats://a, tls://"+credentials+"@b")
		said := fmt.Sprint(err)
		testkit.Equal(t, err == nil, valid)
		if valid {
			said = s.describe(flags)
			testkit.Contains(t, said, "postgres://***@db/x?sslpassword=***", "tls://***@b")
		} else {
			testkit.Contains(t, said, "--database: it takes a URL", "--nats: it takes a URL")
		}
		testkit.Equal(t, strings.Contains(said, "s3cret"), false)
	}
}

func TestAuditLineHasNoCredentialOfAResource(t *testing.T) {
	for name, want := range map[string]string{
		"ready?": "ready?", "file:///a@b/c": "file:///a@b/c", "mailto:me@a.example": "mailto:me@a.example",
		"https://me:p@ss@a.example/x@y?signature=1": "https://***@a.example/x@y?***",
	} {
		testkit.Equal(t, lineOf(attach.Record{Name: name}).Name, want)
	}
}
