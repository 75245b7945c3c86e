// Package certfile serves a TLS certificate from files that are renewed while the server runs.
package certfile

import (
	"bytes"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"sync"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/base/textfile"
)

// Config returns a server's settings. It fails unless the files hold a certificate and its key, in
// PEM. Later each handshake looks at them, and until they match again it uses the last good pair.
func Config(certFile, keyFile string, log *slog.Logger) (*tls.Config, error) {
	p := &pair{files: [2]string{certFile, keyFile}, log: log}
	if err := p.load(); err != nil {
		return nil, err
	}
	return &tls.Config{MinVersion: tls.VersionTLS12, GetCertificate: p.get}, nil
}

type pair struct {
	files [2]string
	log   *slog.Logger

	mu      sync.Mutex
	seen    []byte // what the files held when they were last read, good or bad
	current *tls.Certificate
}

func (p *pair) get(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if err := p.load(); err != nil {
		p.log.Warn("the TLS files have changed and cannot be used, so the last good certificate is served", "error", err)
	}
	return p.current, nil
}

// load does nothing unless the files have changed. Their times are no guide: copies keep them.
func (p *pair) load() error {
	cert, certErr := read(p.files[0])
	key, keyErr := read(p.files[1])
	seen := bytes.Join([][]byte{cert, key}, []byte{0})
	if bytes.Equal(seen, p.seen) {
		return nil
	}
	p.seen = seen
	if err := errors.Join(certErr, keyErr); err != nil {
		return err
	}
	loaded, err := tls.X509KeyPair(cert, key)
	if err != nil {
		return fmt.Errorf("%s and %s are not a certificate and its unencrypted key, in PEM: %w", p.files[0], p.files[1], err)
	}
	if until := loaded.Leaf.NotAfter; time.Now().After(until) {
		p.log.Warn("the TLS certificate has expired", "until", until)
	} else if p.current != nil {
		p.log.Info("the TLS certificate was renewed", "until", until)
	}
	p.current = &loaded
	return nil
}

func read(path string) ([]byte, error) {
	content, err := os.ReadFile(path) //nolint:gosec // the operator's own file
	return textfile.PEM(content), err
}
