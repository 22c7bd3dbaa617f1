package progress

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

func TestALongWaitIsToldOnceAndAShortOneNever(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var said []string
		ctx := WithWaiting(t.Context(), func(what string) { said = append(said, what) })
		wait := func(what string, period time.Duration) {
			defer Waiting(ctx, what)()
			time.Sleep(period)
		}
		wait("brief", time.Second)
		wait("a", time.Hour)
		wait("a", time.Hour)
		wait("b", time.Minute)
		if !slices.Equal(said, []string{"a", "b"}) {
			t.Errorf("got %q", said)
		}
	})
}
