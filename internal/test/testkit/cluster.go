package testkit

import (
	"flag"
	"net/http"
	"reflect"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/mcpbridge/mcpbridge/attach"
	"github.com/mcpbridge/mcpbridge/bridge"
	"github.com/mcpbridge/mcpbridge/internal/core/access"
	"github.com/mcpbridge/mcpbridge/internal/core/store"
	"github.com/mcpbridge/mcpbridge/internal/server/node"
)

// Cluster is nodes that share a database and a network in memory, for the fake clock. The real
// servers are for internal/test/e2e.
type Cluster struct {
	t       testing.TB
	config  node.Config
	network Network
}

// Node is one of them.
type Node struct {
	*Bridge
	Bus *Bus
}

// NewCluster returns one with no nodes yet.
func NewCluster(t testing.TB, settings attach.Options) *Cluster {
	alone, err := attach.New(settings)
	Check(t, err)
	alone.Close()
	c := &Cluster{t: t, config: node.Of(alone).Config}
	c.config.DB, err = store.Open(t.Context(), "")
	Check(t, err)
	t.Cleanup(func() { Check(t, c.config.DB.Close()) })
	c.config.Shared, c.config.Clustered = true, true
	return c
}

func (c *Cluster) registry() (*attach.Registry, *Bus) {
	config, bus := c.config, c.network.Bus()
	config.DB, config.Bus = config.DB.Retain(), bus
	n, err := node.New(config)
	Check(c.t, err)
	return RegistryOf(n), bus
}

// RegistryOf returns the registry of the default tenant of a node that a test has made.
func RegistryOf(n *node.Node) *attach.Registry {
	registry := &attach.Registry{}
	n.Bind(registry, access.DefaultTenant)
	return registry
}

// Add starts a node.
func (c *Cluster) Add() *Node {
	registry, bus := c.registry()
	return &Node{StartOn(c.t, registry, bridge.Options{}), bus}
}

// Via returns an agent with the same session, whose requests go to another bridge.
func (a *Agent) Via(b *Bridge) *Agent {
	other := &Agent{Path: a.Path, Session: a.Session, bridge: b, meta: a.meta}
	other.lastID.Store(a.lastID.Add(1000) - 1000)
	return other
}

var (
	allClustered = flag.Bool("cluster", false, "make every test bridge three nodes; tests that let days pass are slow then")
	clustered    sync.Map // names of tests
)

// OnCluster makes each bridge of a test and its subtests three nodes. Hosts attach to one, and agents'
// requests go to the other two in turn, so that everything crosses nodes.
func OnCluster(t *testing.T) { clustered.Store(t.Name(), true) }

func isClustered(t testing.TB) bool {
	top, _, _ := strings.Cut(t.Name(), "/")
	_, marked := clustered.Load(top)
	return marked || *allClustered
}

func startSpread(t testing.TB, settings attach.Options, options bridge.Options) *Bridge {
	c := NewCluster(t, settings)
	var registries []*attach.Registry
	var handlers []http.Handler
	for range 3 {
		registry, _ := c.registry()
		t.Cleanup(registry.Close)
		registries, handlers = append(registries, registry), append(handlers, newHandler(t, registry, options))
	}
	var turn atomic.Int64
	b := serve(t, registries[1], http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasSuffix(r.URL.Path, "/attach") {
			handlers[0].ServeHTTP(w, r)
		} else {
			handlers[1+turn.Add(1)%2].ServeHTTP(w, r)
		}
	}))
	b.Nodes = registries
	return b
}

// RunOnCluster runs tests again as subtests of t, each with a cluster in the place of its one node.
func RunOnCluster(t *testing.T, tests ...func(*testing.T)) {
	OnCluster(t)
	for _, test := range tests {
		name := runtime.FuncForPC(reflect.ValueOf(test).Pointer()).Name()
		t.Run(name[strings.LastIndex(name, ".Test")+len(".Test"):], test)
	}
}
