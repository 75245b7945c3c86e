package e2e

import (
	"context"
	"encoding/json"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

// passes runs the official suite, and counts the successes of each check of each scenario.
func passes(t *testing.T, url, revision string) (map[string]int, int) {
	dir := t.TempDir()
	suite := start(t, nil, peer("conformance"), "server", "--url", url, "--requirements", revision, "-o", dir)
	total, _ := strconv.Atoi(suite.await(`Total: (\d+) passed`))
	suite.wait()
	files, _ := filepath.Glob(dir + "/*/checks.json")
	passed := map[string]int{}
	for _, file := range files {
		content, err := os.ReadFile(file)
		testkit.Check(t, err)
		var checks []struct{ ID, Status string }
		testkit.Check(t, json.Unmarshal(content, &checks))
		scenario := regexp.MustCompile(`-\d{4}-\d\d-\d\dT.*`).ReplaceAllString(filepath.Base(filepath.Dir(file)), "")
		for _, check := range checks {
			if check.Status == "SUCCESS" {
				passed[scenario+": "+check.ID]++
			}
		}
	}
	return passed, total
}

// startDirect runs go-sdk's conformance server on HTTP. It takes no listener and does not say
// when it is up, so this is the one place that has to knock.
func startDirect(t *testing.T, revision string) string {
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	testkit.Check(t, err)
	address := listener.Addr().String()
	testkit.Check(t, listener.Close())
	start(t, nil, built("everything-server"), "-http", address, "-stateless="+strconv.FormatBool(revision == wire.Stateless))
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	for range time.Tick(20 * time.Millisecond) {
		if conn, err := new(net.Dialer).DialContext(ctx, "tcp", address); err == nil {
			testkit.Check(t, conn.Close())
			break
		}
		testkit.Check(t, ctx.Err())
	}
	return "http://" + address + "/mcp"
}

var (
	leastChecks  = map[string]int{wire.Stateful: 82, wire.Stateless: 165}
	directChecks = map[string]map[string]int{} // by revision; guarded by directLock
	directLock   sync.Mutex
)

// checkConformance fails unless each check that passes directly passes at an endpoint of the bridge's.
func checkConformance(t *testing.T, url, revision string) {
	bridged, total := passes(t, url, revision)
	directLock.Lock()
	defer directLock.Unlock()
	if directChecks[revision] == nil {
		var directTotal int
		directChecks[revision], directTotal = passes(t, startDirect(t, revision), revision)
		t.Logf("%s: %d checks pass directly", revision, directTotal)
	}
	t.Logf("%s: %d checks pass through the bridge", revision, total)
	if total < leastChecks[revision] || len(directChecks[revision]) == 0 {
		t.Errorf("%s: %d checks pass, want %d", revision, total, leastChecks[revision])
	}
	for check, n := range directChecks[revision] {
		if bridged[check] < n {
			t.Errorf("%s: %s passes only directly", revision, check)
		}
	}
}

func TestEveryConformanceCheckThatPassesDirectlyPassesThroughTheBridge(t *testing.T) {
	s := startServer(t, "--no-auth") // the suite cannot send a token
	for revision := range leastChecks {
		s.publish(t, "--name", revision, "--protocol", revision, "--roots", "--", built("everything-server"))
		checkConformance(t, s.url+"/mcp/"+revision, revision)
	}
}
