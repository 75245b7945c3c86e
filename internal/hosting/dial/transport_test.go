package dial

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func TestEveryCertificateOfACAFileIsTrustedHoweverItIsSaved(t *testing.T) {
	certificates, texts := make([]*x509.Certificate, 2), make([]string, 2)
	for i := range certificates {
		public, private, _ := ed25519.GenerateKey(nil)
		template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour)}
		der, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
		if err == nil {
			certificates[i], err = x509.ParseCertificate(der)
		}
		if err != nil {
			t.Fatal(err)
		}
		texts[i] = string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}))
	}
	a, b := texts[0], texts[1]
	utf16 := func(text string) string { return "\xff\xfe" + strings.Join(strings.Split(text, ""), "\x00") + "\x00" }
	for how, files := range map[string][]string{
		"DER":                    {string(certificates[0].Raw), string(certificates[1].Raw)},
		"CRLF":                   {strings.ReplaceAll(a+b, "\n", "\r\n")},
		"CR":                     {strings.ReplaceAll(a+b, "\n", "\r")},
		"UTF-16":                 {utf16(a + b)},
		"UTF-16 appended":        {a + utf16(b)},
		"a Latin-1 comment":      {a + "# Soci\xe9t\xe9\n" + b},
		"joined with no newline": {strings.TrimSpace(a) + b},
		"joined with their BOMs": {"\ufeff" + strings.TrimSpace(a) + "\ufeff" + b},
		"indented":               {a + "  " + strings.ReplaceAll(b, "\n", "\n  ")},
		"on one line":            {strings.ReplaceAll(a+b, "\n", " ")},
	} {
		t.Run(how, func(t *testing.T) {
			paths := make([]string, len(files))
			for i, content := range files {
				paths[i] = filepath.Join(t.TempDir(), "ca")
				if err := os.WriteFile(paths[i], []byte(content), 0o600); err != nil {
					t.Fatal(err)
				}
			}
			transport, err := Transport(paths...)
			if err != nil {
				t.Fatal(err)
			}
			for i, certificate := range certificates {
				if _, err := certificate.Verify(x509.VerifyOptions{Roots: transport.TLSClientConfig.RootCAs}); err != nil {
					t.Errorf("certificate %d: %v", i, err)
				}
			}
		})
	}
}
