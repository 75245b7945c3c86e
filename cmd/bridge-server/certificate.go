package main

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

// reloadingTLS serves a certificate from files that may be renewed while the server runs.
// It fails unless the files hold a certificate and its key, in
// PEM. Later each handshake looks at them, and until they match again it uses the last good pair.
func reloadingTLS(certFile, keyFile string, log *slog.Logger) (*tls.Config, error) {
	p := &keyPair{files: [2]string{certFile, keyFile}, log: log}
	if err := p.load(); err != nil {
		return nil, err
	}
	return &tls.Config{MinVersion: tls.VersionTLS12, GetCertificate: p.get}, nil
}

// keyPair is the certificate that is served, and the two files that it comes from.
type keyPair struct {
	files [2]string
	log   *slog.Logger

	mu      sync.Mutex
	seen    []byte // what the files held when they were last read, good or bad
	current *tls.Certificate
}

func (p *keyPair) get(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if err := p.load(); err != nil {
		p.log.Warn("the TLS files have changed and cannot be used, so the last good certificate is served", "error", err)
	}
	return p.current, nil
}

// load does nothing unless the files have changed. It compares their bytes, since a copy may keep its time.
func (p *keyPair) load() error {
	cert, certErr := readPEM(p.files[0])
	key, keyErr := readPEM(p.files[1])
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

func readPEM(path string) ([]byte, error) {
	content, err := os.ReadFile(path) //nolint:gosec // the operator's own file
	return textfile.PEM(content), err
}
