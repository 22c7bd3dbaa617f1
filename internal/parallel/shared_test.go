package parallel

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
)

func TestCallersShareTheNextCallAndNeverTheOneUnderWay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var shared Shared[int]
		calls, release := 0, make(chan struct{})
		count := func() (int, error) {
			<-release
			calls++
			return calls, nil
		}
		var got [3]int
		for i := range got {
			go func() { got[i], _ = shared.Do(t.Context(), count) }()
			synctest.Wait()
		}
		ended, cancel := context.WithCancel(t.Context())
		cancel()
		if _, err := shared.Do(ended, count); !errors.Is(err, context.Canceled) {
			t.Errorf("a caller whose context has ended got %v", err)
		}
		close(release)
		synctest.Wait()
		if want := [3]int{1, 2, 2}; got != want || calls != 2 {
			t.Errorf("the callers got %v from %d calls, want %v from 2", got, calls, want)
		}
	})
}
