package cli

import (
	"bytes"
	"runtime"
	"runtime/metrics"
	"testing"
	"testing/synctest"
	"time"
)

func TestGarbageIsReturnedOnlyAfterThereWasSome(t *testing.T) {
	t.Setenv("GOGC", "")
	t.Setenv("GOMEMLIMIT", "")
	synctest.Test(t, func(t *testing.T) {
		go ReturnGarbage(t.Context())
		collectionsIn := func(span time.Duration) uint64 {
			before, after := []metrics.Sample{{Name: "/gc/cycles/forced:gc-cycles"}}, []metrics.Sample{{Name: "/gc/cycles/forced:gc-cycles"}}
			metrics.Read(before)
			time.Sleep(span)
			synctest.Wait()
			metrics.Read(after)
			return after[0].Value.Uint64() - before[0].Value.Uint64()
		}
		runtime.KeepAlive(bytes.Repeat([]byte("x"), 2*worthReturning))
		if afterWork, whileIdle := collectionsIn(ReturnEvery), collectionsIn(time.Hour); afterWork != 1 || whileIdle != 0 {
			t.Errorf("collected %d times after work and %d times while idle, want 1 and 0", afterWork, whileIdle)
		}
	})
}
