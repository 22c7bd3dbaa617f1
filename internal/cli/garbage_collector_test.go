package cli

import "testing"

func TestOnlyASmallHeapOfPointersGetsMoreRoom(t *testing.T) {
	const mib = 1 << 20
	for _, c := range []struct {
		heap, toMark int64
		want         int
	}{
		{heap: 0, toMark: 0, want: 20},
		{heap: 36 * mib, toMark: 1 * mib, want: 20},
		{heap: 36 * mib, toMark: 5 * mib, want: 60},
		{heap: 96 * mib, toMark: 90 * mib, want: 40},
		{heap: 400 * mib, toMark: 300 * mib, want: 20},
	} {
		if got := growthPercent(c.heap, c.toMark); got != c.want {
			t.Errorf("%+v: got %d", c, got)
		}
	}
}
