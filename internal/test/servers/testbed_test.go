package servers

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestPostgresKeepsItsCommitsOverAStop(t *testing.T) {
	t.Parallel()
	p := StartPostgres(t)
	url := p.NewDatabase(t)
	query := func(sql string) (string, error) {
		output, err := p.command(filepath.Join(p.bin, "psql"), "-XAtc", sql, url).CombinedOutput()
		return string(output), err
	}
	_, err := query("create table kept as select 42")
	check(t, err)
	p.Stop()
	if _, err := query("select 1"); err == nil {
		t.Fatal("a stopped server answered")
	}
	p.Start()
	if got, _ := query("table kept"); got != "42\n" {
		t.Fatalf("got %q", got)
	}
}

func TestNATSComesBackOnItsPort(t *testing.T) {
	t.Parallel()
	n := StartNATS(t)
	n.Stop()
	n.Start()
	conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", strings.TrimPrefix(n.URL, "nats://"))
	check(t, err)
	defer conn.Close()
	if line, _ := bufio.NewReader(conn).ReadString('\n'); !strings.HasPrefix(line, "INFO ") {
		t.Fatalf("got %q", line)
	}
}

func TestNginxTakesTurnsAndPassesOverAnUpstreamThatIsDown(t *testing.T) {
	t.Parallel()
	proxy := Proxy{Upstreams: []string{FreeAddress(t)}, Prefix: "/under", Strip: true, TLS: NewCertificate(t)}
	for i := range 2 {
		upstream := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { _, _ = fmt.Fprint(w, i, r.URL.Path) }))
		defer upstream.Close()
		proxy.Upstreams = append(proxy.Upstreams, upstream.URL)
	}
	n, seen := StartNginx(t, proxy), map[string]bool{}
	client := http.Client{Transport: &http.Transport{TLSClientConfig: proxy.TLS.Trust()}}
	for range 6 {
		request, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, n.URL+"/x", strings.NewReader("body"))
		response, err := client.Do(request)
		check(t, err)
		body, _ := io.ReadAll(response.Body)
		check(t, response.Body.Close())
		seen[string(body)] = true
	}
	if len(seen) != 2 || !seen["0/x"] || !seen["1/x"] {
		t.Fatalf("got %v", seen)
	}
}
