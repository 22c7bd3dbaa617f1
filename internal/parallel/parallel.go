// Package parallel runs tasks on all cores and takes their results in order,
// with the work in flight bounded by its cost.
package parallel

import (
	"context"
	"runtime"

	"golang.org/x/sync/semaphore"
)

// Task does the part of a job that can run beside others, and returns the part
// that must run in order.
type Task func() (inOrder func() error)

// Queue takes the tasks of one [Ordered] call.
type Queue struct {
	ctx     context.Context
	budget  int64
	room    *semaphore.Weighted
	cores   chan struct{}
	pending chan job
}

type job struct {
	cost    int64
	inOrder chan func() error
}

// Ordered calls produce, which adds tasks to the queue, and runs their in-order
// parts on the calling goroutine. It returns the first error in that order,
// once produce and every task have returned. produce's context ends on an error.
func Ordered(ctx context.Context, budget int64, produce func(context.Context, *Queue) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	cores := runtime.GOMAXPROCS(0)
	q := &Queue{ctx, budget, semaphore.NewWeighted(budget), make(chan struct{}, cores), make(chan job, 2*cores)}
	var produceErr, err error
	go func() {
		defer close(q.pending)
		produceErr = produce(ctx, q)
	}()
	for next := range q.pending {
		inOrder := <-next.inOrder
		if err == nil {
			if err = inOrder(); err != nil {
				cancel()
			}
		}
		q.room.Release(next.cost)
	}
	if err != nil {
		return err
	}
	return produceErr
}

// Add waits until there is room for cost, and starts the task that prepare
// returns. So prepare may read that many bytes. A cost over the budget runs alone.
func (q *Queue) Add(cost int64, prepare func() (Task, error)) error {
	cost = min(cost, q.budget)
	if err := q.room.Acquire(q.ctx, cost); err != nil {
		return err
	}
	task, err := prepare()
	if err != nil {
		q.room.Release(cost)
		return err
	}
	next := job{cost, make(chan func() error, 1)}
	q.pending <- next
	go func() {
		q.cores <- struct{}{}
		defer func() { <-q.cores }()
		if q.ctx.Err() != nil {
			next.inOrder <- q.ctx.Err
			return
		}
		next.inOrder <- task()
	}()
	return nil
}

// Go is Add for a task that needs no preparing.
func (q *Queue) Go(cost int64, task Task) error {
	return q.Add(cost, func() (Task, error) { return task, nil })
}

// Each is [Ordered] with one task for each item, of no cost.
func Each[T any](ctx context.Context, items []T, task func(context.Context, T) (inOrder func() error)) error {
	return Ordered(ctx, 1, func(ctx context.Context, queue *Queue) error {
		for _, item := range items {
			if err := queue.Go(0, func() func() error { return task(ctx, item) }); err != nil {
				return err
			}
		}
		return nil
	})
}
