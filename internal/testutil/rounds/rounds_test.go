package rounds

import (
	"slices"
	"testing"
)

func TestASampleIsSteadyAndAFullRunHasEveryCase(t *testing.T) {
	cases := []int{1, 2, 3, 4, 5, 6, 7, 8, 9}
	t.Setenv("ODEXA_TEST_FULL", "")
	if got := Sample(4, cases); len(got) != 4 || !slices.Equal(got, Sample(4, cases)) || len(Sample(20, cases)) != 9 {
		t.Errorf("got %v", got)
	}
	t.Setenv("ODEXA_TEST_FULL", "1")
	if got := slices.Sorted(slices.Values(Sample(4, cases))); !slices.Equal(got, cases) {
		t.Errorf("got %v", got)
	}
}
