package main

import (
	"bytes"
	"log/slog"
	"os"
	"strings"
	"testing"

	"github.com/mcpbridge/mcpbridge/internal/test/servers"
	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

func TestLastGoodPairIsServedUntilBothFilesAreRenewed(t *testing.T) {
	var said bytes.Buffer
	old, renewed := servers.NewCertificate(t), servers.NewCertificate(t)
	config, err := reloadingTLS(old.CertFile, old.KeyFile, slog.New(slog.NewTextHandler(&said, nil)))
	testkit.Check(t, err)
	serves := func(want *servers.Certificate) {
		t.Helper()
		for range 3 {
			got, err := config.GetCertificate(nil)
			testkit.Check(t, err)
			testkit.Equal(t, got.Leaf.SerialNumber, want.Leaf.SerialNumber)
		}
	}
	serves(old)
	testkit.Check(t, os.Rename(renewed.CertFile, old.CertFile))
	serves(old)
	testkit.Check(t, os.Remove(old.KeyFile))
	serves(old)
	key, _ := os.ReadFile(renewed.KeyFile)
	testkit.Check(t, os.WriteFile(old.KeyFile, []byte("\ufeff"+strings.ReplaceAll(string(key), "\n", "\r\n")), 0o600))
	serves(renewed)
	testkit.Equal(t, strings.Count(said.String(), "\n"), 3)
	testkit.Contains(t, said.String(), "does not match", "no such file", "was renewed")

	_, err = reloadingTLS(old.KeyFile, old.CertFile, nil)
	testkit.Contains(t, err.Error(), old.KeyFile, "switched")
}

func TestChainThatWasJoinedWithNoLineBreakIsServedWhole(t *testing.T) {
	leaf := servers.NewCertificate(t)
	first, _ := os.ReadFile(leaf.CertFile)
	second, _ := os.ReadFile(servers.NewCertificate(t).CertFile)
	testkit.Check(t, os.WriteFile(leaf.CertFile, append(bytes.TrimSpace(first), second...), 0o600))
	config, err := reloadingTLS(leaf.CertFile, leaf.KeyFile, nil)
	testkit.Check(t, err)
	got, err := config.GetCertificate(nil)
	testkit.Check(t, err)
	testkit.Equal(t, len(got.Certificate), 2)
}
