package redact

import (
	"log/slog"
	"strings"
	"testing"
)

func TestSecretAcrossTheCutOfALineIsMasked(t *testing.T) {
	var out strings.Builder
	Logger(slog.New(slog.NewTextHandler(&out, nil)), Scrubber([]string{"hunter22"})).Info("server", "stderr", Cut{"key:hunter22,and,more", 11})
	if !strings.HasSuffix(out.String(), " stderr=key:***,and\n") {
		t.Errorf("got %s", &out)
	}
}
