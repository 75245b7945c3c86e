package syncx

import (
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

func TestSharedTimerIsNeverLateAndAtMostAFifthEarly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		timer := SharedTimer{Wait: 50 * time.Millisecond}
		var waits sync.WaitGroup
		for range 100 {
			began, expired := time.Now(), timer.Start()
			waits.Go(func() {
				<-expired
				if took := time.Since(began); took <= 40*time.Millisecond || took > timer.Wait {
					t.Errorf("a wait took %v", took)
				}
			})
			time.Sleep(3 * time.Millisecond)
		}
		waits.Wait()
	})
}
