package e2e

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/mcpbridge/mcpbridge/internal/protocol/mcphttp"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
	"github.com/mcpbridge/mcpbridge/internal/test/servers"
	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

const clusterToken = "the-token-of-all-nodes"

// cluster is three bridge-servers behind round-robin nginx, on NATS and PostgreSQL.
type cluster struct {
	*server // its URL and environment are the proxy's; it has no process
	t       *testing.T
	nodes   []*server
	nats    *servers.NATS
	db      *servers.Postgres
	flags   []string
	client  *http.Client
}

func startCluster(t *testing.T, env []string, flags ...string) *cluster {
	c := &cluster{
		t:      t,
		nats:   servers.StartNATS(t),
		db:     servers.StartPostgres(t),
		client: &http.Client{Transport: &withToken{token: clusterToken}},
	}
	t.Cleanup(c.client.Transport.(*withToken).CloseIdleConnections)
	c.flags = append([]string{"--nats", c.nats.URL, "--database", c.db.NewDatabase(t), "--drain-timeout", "1m"}, flags...)
	var upstreams []string
	for range 3 {
		node := &server{env: append([]string{"MCPBRIDGE_DATA=" + t.TempDir(), "MCPBRIDGE_TOKEN=" + clusterToken}, env...)}
		node.launch(t, servers.FreeAddress(t), c.flags...)
		c.nodes, upstreams = append(c.nodes, node), append(upstreams, node.url)
	}
	t.Cleanup(func() {
		for _, node := range c.nodes { // each would hand over to the next
			_ = node.Process.Kill()
		}
	})
	url := servers.StartNginx(t, servers.Proxy{Upstreams: upstreams}).URL
	c.server = &server{url: url, env: []string{"MCPBRIDGE_BRIDGE=" + url, "MCPBRIDGE_TOKEN=" + clusterToken}}
	return c
}

// first returns the first of some nodes to print a pattern, after what was last awaited of it.
func (c *cluster) first(nodes []*server, pattern string) (found *server, others []*server) {
	c.t.Helper()
	processes := make([]*process, len(nodes))
	for i, node := range nodes {
		processes[i] = node.process
	}
	i, _ := awaitAny(c.t, processes, pattern)
	return nodes[i], append(nodes[:i:i], nodes[i+1:]...)
}

func (c *cluster) fetch(ctx context.Context, method, url, body string, header http.Header) (int, wire.Raw, error) {
	request, err := http.NewRequestWithContext(ctx, method, url, strings.NewReader(body))
	testkit.Check(c.t, err)
	if header != nil {
		request.Header = header
	}
	response, err := c.client.Do(request)
	if err != nil {
		return 0, nil, err
	}
	defer response.Body.Close()
	content, err := io.ReadAll(response.Body)
	return response.StatusCode, content, err
}

// try makes one request of a stateless agent, in the session "chat".
func (c *cluster) try(ctx context.Context, base, method, params string, args ...any) (*wire.Message, error) {
	m := wire.New(method, wire.Raw(fmt.Sprintf(params, args...)).Object()).WithID(wire.Int(1))
	m.Meta = m.Meta.WithText(wire.MetaVersion, wire.Stateless).With(wire.MetaCapabilities, wire.Empty)
	header := http.Header{"Content-Type": {mcphttp.JSON}, mcphttp.Version: {wire.Stateless}}
	mcphttp.Set(header, mcphttp.Standard(m))
	_, content, err := c.fetch(ctx, http.MethodPost, base+"/mcp?session=chat", string(m.Encode()), header)
	if err != nil {
		return nil, err
	}
	return wire.Parse(content)
}

// do is try through the proxy, for a request that must succeed. Of a tool's result it returns the structured part.
func (c *cluster) do(method, params string, args ...any) wire.Raw {
	c.t.Helper()
	m, err := c.try(c.t.Context(), c.url, method, params, args...)
	testkit.Check(c.t, err)
	if m.Error != nil || m.Body.Get("isError").IsTrue() {
		c.t.Fatalf("%s", m.Encode())
	}
	if structured := m.Body.Get("structuredContent"); structured != nil {
		return structured
	}
	return m.Payload()
}

func TestConformanceSuitePassesOnAClusterAsOnOneNode(t *testing.T) {
	c := startCluster(t, []string{"MCPBRIDGE_TOKEN="}, "--no-auth")
	for revision := range leastChecks {
		c.publish(t, "--name", revision, "--protocol", revision, "--roots", "--", built("everything-server"))
		checkConformance(t, c.url+"/mcp/"+revision, revision)
	}
}

func TestClusterDoesWithoutNATSAndWithoutPostgreSQL(t *testing.T) {
	t.Parallel()
	c, w := startCluster(t, nil), newWorker("app")
	w.attach(t, c.nodes[0].url)
	run := func(base, id string) *wire.Message {
		m, err := c.try(t.Context(), base, wire.MethodCallTool, `{"name":"app_run","arguments":{"id":%q}}`, id)
		testkit.Check(t, err)
		return m
	}
	large := strings.Repeat("größe ", 1<<19) // past NATS's limit, both ways
	testkit.Equal(t, run(c.nodes[1].url, large).Body.Get("structuredContent", "id").Text() == large, true)
	watch := start(t, c.env, built("bridge-client"), "watch", "app.ran")
	watch.await("watching")
	cursor := c.do(wire.MethodPollEvents, `{"name":"app.ran"}`).Get("cursor")

	c.nats.Stop()
	c.nodes[1].await("a node is lost")
	testkit.Check(t, run(c.nodes[0].url, "without NATS").Err())
	testkit.Failed(t, run(c.nodes[1].url, "never"), "not_connected", "no")
	c.nats.Start()
	watch.await(`"n":2\}`)
	for _, node := range c.nodes {
		node.await(`(?s)connected to NATS.*a node has joined.*a node has joined`)
	}
	cursor = c.do(wire.MethodPollEvents, `{"name":"app.ran","cursor":%s}`, cursor).Get("cursor")

	c.db.Stop()
	for i, node := range c.nodes {
		testkit.Check(t, run(c.nodes[0].url, fmt.Sprint("within the lease ", i)).Err())
		node.await("leases have lapsed")
	}
	for i, node := range c.nodes {
		testkit.Check(t, run(node.url, fmt.Sprint("past the lease ", i)).Err())
		m, err := c.try(t.Context(), node.url, wire.MethodPollEvents, `{"name":"app.ran","cursor":%s}`, cursor)
		testkit.Check(t, err)
		testkit.Failed(t, m, "storage", "no")
	}
	testkit.Equal(t, strings.Contains(watch.text(), `"n":3}`), false)
	c.db.Start()
	watch.await(`"n":8\}`)
	checkCountedFrom(t, watch.text(), 2, 8)
	testkit.Equal(t, len(c.do(wire.MethodPollEvents, `{"name":"app.ran","cursor":%s}`, cursor).Get("events").Items()), 6)
}

// A new instance makes a gap, on whichever node its socket is, while another node is asked to repair the gap before.
func TestGapRacesARepairAcrossNodes(t *testing.T) {
	t.Parallel()
	c := startCluster(t, nil)
	host := newWorker("app").attach(t, c.url)
	c.do(wire.MethodCallTool, `{"name":"bridge_create_pattern","arguments":{"name":"p","event":"app.ran"}}`)
	watch := start(t, c.env, built("bridge-client"), "watch", "app.ran")
	watch.await("watching")
	source := func() wire.Raw {
		return c.do(wire.MethodCallTool, `{"name":"bridge_inspect_pattern","arguments":{"name":"p"}}`).Get("sources").Items()[0]
	}
	for round := range 6 {
		before := source()
		revision, _ := before.Get("completenessRevision").Int()
		statuses, attached := make([]int, 2), make(chan struct{})
		var racing sync.WaitGroup
		testkit.Check(t, host.Close())
		for i := range statuses {
			racing.Go(func() {
				if round%2 == 1 { // the repairs start late in every other round
					<-attached
				}
				statuses[i], _, _ = c.fetch(
					t.Context(),
					http.MethodPost,
					c.nodes[(round+i)%3].url+"/api/gaps/"+before.Get("gaps").Items()[0].Get("id").Text()+"/repair",
					fmt.Sprintf(`{"expectedCompletenessRevision":%d,"events":[]}`, revision),
					nil,
				)
			})
		}
		host = newWorker("app").attach(t, c.url)
		close(attached)
		racing.Wait()
		watch.await("instance_changed")
		after, repairs := source(), int64(strings.Count(fmt.Sprint(statuses), "200"))
		testkit.Equal(t, int64(strings.Count(fmt.Sprint(statuses), "409")), 2-min(repairs, 1))
		testkit.JSON(t, after.Get("completenessRevision"), fmt.Sprint(revision+1+repairs))
		gaps := after.Get("gaps").Items()
		testkit.Equal(t, []bool{gaps[0].Get("repaired").IsTrue(), gaps[1].Get("repaired").IsTrue()}, []bool{false, repairs == 1})
	}
}
