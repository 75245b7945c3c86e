package dial

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net"
	"net/http"
	"os"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/base/textfile"
)

// Transport returns an HTTP transport that honours HTTPS_PROXY, HTTP_PROXY and NO_PROXY, and trusts
// the certificates in these PEM or DER files besides the system's. Empty paths are ignored.
func Transport(caFiles ...string) (*http.Transport, error) {
	t := &http.Transport{
		Proxy: http.ProxyFromEnvironment, ForceAttemptHTTP2: true, DialContext: (&net.Dialer{Timeout: Timeout}).DialContext,
		TLSHandshakeTimeout: Timeout, MaxIdleConnsPerHost: 64,
		// Below the five seconds after which Node closes one, so that no call is sent into a closing connection.
		IdleConnTimeout: 4 * time.Second,
	}
	for _, path := range caFiles {
		if path == "" {
			continue
		}
		if t.TLSClientConfig == nil {
			roots, err := x509.SystemCertPool()
			if err != nil {
				roots = x509.NewCertPool()
			}
			t.TLSClientConfig = &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12}
		}
		content, err := os.ReadFile(path) //nolint:gosec // the user's own file
		if err != nil {
			return nil, fmt.Errorf("the CA file cannot be read: %w", err)
		}
		if certificate, err := x509.ParseCertificate(content); err == nil { // Windows exports DER.
			t.TLSClientConfig.RootCAs.AddCert(certificate)
		} else if !t.TLSClientConfig.RootCAs.AppendCertsFromPEM(textfile.PEM(content)) {
			return nil, fmt.Errorf("the CA file %s holds no certificate in PEM or DER form", path)
		}
	}
	return t, nil
}
