package servers

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

// UpgradeMap and ProxyDirectives are what the manual recommends, for the http block and for a location.
const (
	UpgradeMap      = `map $http_upgrade $connection_upgrade { default upgrade; "" close; }`
	ProxyDirectives = `proxy_http_version 1.1;
proxy_set_header Host $http_host;
proxy_set_header Upgrade $http_upgrade;
proxy_set_header Connection $connection_upgrade;
proxy_buffering off;
proxy_connect_timeout 2s;
proxy_read_timeout 1h;
client_max_body_size 33m;`
)

// Proxy says what an nginx does.
type Proxy struct {
	// Upstreams are addresses or http URLs, which get requests in turn. One that refuses the
	// connection is passed over, and is tried again at its next turn.
	Upstreams []string
	// Address is where nginx listens: by default a free one.
	Address string
	// Prefix is the only path that is served, such as "/bridge". Strip takes it off each request.
	Prefix string
	Strip  bool
	// TLS has nginx speak HTTPS, with HTTP/2.
	TLS *Certificate
}

// Nginx is a running reverse proxy.
type Nginx struct {
	server
	// URL has the prefix, and no slash at its end.
	URL string
}

// StartNginx starts a proxy. Its upstreams need not be running yet.
func StartNginx(t testing.TB, proxy Proxy) *Nginx {
	t.Helper()
	if proxy.Address == "" {
		proxy.Address = FreeAddress(t)
	}
	dir, scheme := t.TempDir(), "http://"
	if proxy.TLS != nil {
		scheme = "https://"
	}
	file := filepath.Join(dir, "nginx.conf")
	check(t, os.WriteFile(file, []byte(proxy.config()), 0o600))
	n := &Nginx{URL: scheme + proxy.Address + proxy.Prefix, server: server{
		t: t, args: []string{find(t, "nginx", "/usr/sbin/nginx"), "-p", dir, "-c", file, "-e", "stderr"},
		ready: "event method", quit: syscall.SIGKILL, // it is logged once the sockets listen
	}}
	n.run()
	return n
}

func (p Proxy) config() string {
	var user, servers, tls, path string
	if os.Geteuid() == 0 { // the default group is not on every system
		user = "user root; "
	}
	for _, upstream := range p.Upstreams {
		servers += "server " + strings.TrimPrefix(upstream, "http://") + " max_fails=0; "
	}
	if p.TLS != nil {
		tls = fmt.Sprintf(" ssl http2; ssl_certificate %q; ssl_certificate_key %q", p.TLS.CertFile, p.TLS.KeyFile)
	}
	if p.Strip {
		path = "/"
	}
	return fmt.Sprintf(`%sdaemon off; master_process off; pid nginx.pid; error_log stderr notice;
events { worker_connections 4096; }
http {
access_log off;
client_body_temp_path body; proxy_temp_path proxy; fastcgi_temp_path fastcgi; uwsgi_temp_path uwsgi; scgi_temp_path scgi;
%s
upstream bridge { %s}
server {
listen %s%s;
location %s/ {
proxy_pass http://bridge%s;
%s
}}}
`, user, UpgradeMap, servers, p.Address, tls, p.Prefix, path, ProxyDirectives)
}
