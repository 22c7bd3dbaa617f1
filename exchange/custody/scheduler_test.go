package custody

import (
	"slices"
	"testing"
	"time"
)

func TestTheNearestDeadlineIsDrainedFirst(t *testing.T) {
	soon, later := time.Unix(1, 0), time.Unix(2, 0)
	got := []time.Time{{}, later, {}, soon}
	slices.SortFunc(got, byUrgency)
	if want := []time.Time{soon, later, {}, {}}; !slices.Equal(got, want) {
		t.Errorf("the order is %v, want %v", got, want)
	}
}
