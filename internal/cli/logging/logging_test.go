package logging

import (
	"bytes"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

func TestFloodIsCountedAndHidesNoOtherTenantsOrKindsLines(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out bytes.Buffer
		log, flush := New(&out, true, slog.LevelInfo)
		for range 1000 {
			log.With("tenant", "loud").Warn("refused")
			log.Info("attached")
			ForHTTP(log).Printf("TLS handshake error from port %d", out.Len())
		}
		log.Warn("refused", "tenant", "quiet")
		log.Error("failed", "tenant", "loud")
		time.Sleep(Window + time.Second)
		log.Warn("refused", "tenant", "loud")
		flush()
		for part, want := range map[string]int{
			`"msg":"refused","tenant":"loud"`: Burst + 1, `"quiet"`: 1, `"failed"`: 1, "attached": 1000, "handshake": Burst, "left out": 2,
			`"line":"refused","count":980,"tenant":"loud"`: 1,
		} {
			testkit.Equal(t, fmt.Sprint(part, strings.Count(out.String(), part)), fmt.Sprint(part, want))
		}
	})
}

func TestFloodFromManyTenantsIsBoundedToo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out bytes.Buffer
		log, flush := New(&out, false, slog.LevelInfo)
		for i := range 3 * maxKinds {
			log.Warn("refused", "tenant", i)
		}
		flush()
		testkit.Equal(t, strings.Count(out.String(), "\n"), maxKinds+Burst+1)
		testkit.Contains(t, out.String(), fmt.Sprint("count=", 2*maxKinds-Burst))
	})
}

func TestPasswordsAreMaskedAndTextStaysOnItsLine(t *testing.T) {
	var out bytes.Buffer
	log, flush := New(&out, false, slog.LevelInfo)
	defer flush()
	log.With("nats", "nats://s3cret@a:4222").Warn("down", "error", errors.New("dial postgres://me:s3/cr@t@db/x?password=s3cret&a=b\n\x1b[2J"))
	testkit.Contains(t, out.String(), `nats=nats://***@a:4222 error="dial postgres://***@db/x?password=***&a=b\n\x1b[2J"`)
}
