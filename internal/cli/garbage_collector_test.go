package cli

import "testing"

const mib = 1 << 20

func TestOnlyAHeapOfPointersGetsMuchRoom(t *testing.T) {
	for name, c := range map[string]struct{ heap, toMark, want uint64 }{
		"at the start":         {0, 0, 16},
		"a large bundle":       {200, 1, 16},
		"a huge bundle":        {1600, 8, 100},
		"many agreements":      {20, 5, 50},
		"near the roomy limit": {100, 40, 44},
		"a million agreements": {1000, 600, 300},
	} {
		if got := roomFor(c.heap*mib, c.toMark*mib); got != c.want*mib {
			t.Errorf("%s: got %d MiB, want %d", name, got/mib, c.want)
		}
	}
}

func TestAReadingIsBelievedAtOnceOnlyIfItFalls(t *testing.T) {
	if got := steadied(40*mib, 8*mib); got != 9*mib {
		t.Errorf("after a leap: got %d bytes", got)
	}
	if got := steadied(1*mib, 4*mib); got != 1*mib {
		t.Errorf("after a fall: got %d bytes", got)
	}
	if got := steadied(1*mib, 0); got == 0 {
		t.Error("it never rises from nothing")
	}
}
