package parallel

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"testing"
)

func TestResultsComeInOrderWithinTheBudget(t *testing.T) {
	const budget = 10
	stop := errors.New("stop")
	var inFlight atomic.Int64
	var taken, want []int
	err := Ordered(t.Context(), budget, func(_ context.Context, queue *Queue) error {
		for i := 0; ; i++ {
			cost := int64(i%budget + 1)
			err := queue.Add(cost, func() (Task, error) {
				if held := inFlight.Add(cost); held > budget {
					t.Errorf("%d in flight", held)
				}
				return func() func() error {
					return func() error {
						inFlight.Add(-cost)
						taken = append(taken, i)
						if i == 500 {
							return stop
						}
						return nil
					}
				}, nil
			})
			if err != nil {
				return err
			}
		}
	})
	for i := range 501 {
		want = append(want, i)
	}
	if err != stop || !slices.Equal(taken, want) {
		t.Errorf("%v after %v", err, taken)
	}
}
