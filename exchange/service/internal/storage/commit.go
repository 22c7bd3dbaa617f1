package storage

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/odexaevidence/odexa-evidence/exchange/service/internal/database"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/api"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/watch"
)

// Job is one operation that needs the write lock.
type Job struct {
	// Seen must still be recent at the commit.
	Seen watch.Observation
	// Agreement is locked before Work runs, and is the only one that it may change. It is empty for none.
	Agreement wire.ID
	// SecretHash is the one that Work will ask [Reader.Holder] about, if any.
	SecretHash string
	// Work may be run again if its batch is rolled back. Its rows are undone if it fails, unless with a [Recorded].
	Work func(*Tx) ([]byte, error)

	Reply []byte
	Err   error

	done      chan struct{}
	awaited   []func() error
	abandoned bool
}

// Recorded is a refusal whose rows are committed all the same.
type Recorded struct{ Refusal error }

func (r Recorded) Error() string { return r.Refusal.Error() }
func (r Recorded) Unwrap() error { return r.Refusal }

var (
	errAgain  = errors.New("the batch must be rolled back and run again")
	errLocked = errors.New("another process has locked the agreement")
)

// Commit runs jobs in one transaction, and leaves each one's outcome in it.
//
// No lock keeps two processes from using one offer, request id or asset. The store rejects the later row, and with it
// the batch. Each job is then run alone, and finds what the other process has committed.
func (db *DB) Commit(batch []*Job, clock func() time.Time) {
	const maxRaces = 8 // that one job may lose in a row
	failed, err := db.commitTogether(batch, clock)
	if !errors.Is(err, database.ErrRejected) {
		return
	}
	for _, j := range failed {
		for range maxRaces {
			if _, err := db.commitTogether([]*Job{j}, clock); !errors.Is(err, database.ErrRejected) {
				break
			}
		}
	}
}

// commitTogether returns the error that ended the transaction, if one did, and the jobs that failed with it.
//
// If a job turns out late or has called [Tx.Await], it rolls the whole batch back, since later jobs may rest on its rows.
// It then does what is awaited, side by side and with no lock held, and runs again the jobs that can still succeed.
func (db *DB) commitTogether(batch []*Job, clock func() time.Time) ([]*Job, error) {
	for pending := slices.Clone(batch); len(pending) > 0; {
		err := db.transact(context.Background(), database.Shared, pending, func(tx *Tx) error {
			return tx.runBatch(pending, clock)
		})
		if err == nil {
			break
		}
		if err != errAgain {
			for _, j := range pending {
				j.Reply, j.Err = nil, err
			}
			return pending, err
		}
		var awaiting sync.WaitGroup
		for _, j := range pending {
			if j.awaited != nil {
				awaiting.Go(func() { j.abandonIf(j.await()) })
			}
		}
		awaiting.Wait()
		pending = slices.DeleteFunc(pending, func(j *Job) bool { return j.abandoned })
	}
	return nil, nil
}

// await does what the job awaits, up to the first error.
func (j *Job) await() error {
	for _, work := range j.awaited {
		if err := work(); err != nil {
			return err
		}
	}
	return nil
}

// abandonIf makes an error the job's final outcome.
func (j *Job) abandonIf(err error) {
	if err != nil {
		j.Reply, j.Err, j.abandoned = nil, err, true
	}
}

// runBatch gives each job a copy of tx. It abandons the jobs whose conditions no longer hold after the last.
func (tx *Tx) runBatch(batch []*Job, clock func() time.Time) error {
	parts := slices.Repeat([]Tx{*tx}, len(batch))
	for i, j := range batch {
		if err := parts[i].run(j, clock); err != nil {
			return err
		}
	}
	// Only the commit itself may follow the last check of the time.
	if err := tx.database.Flush(); err != nil {
		return err
	}
	now := clock()
	var outcome error
	for i, j := range batch {
		j.awaited = nil
		if j.Err != nil {
			continue
		}
		if j.abandonIf(parts[i].recheck(j, now)); !j.abandoned {
			j.awaited = parts[i].awaited
		}
		if j.abandoned || j.awaited != nil {
			outcome = errAgain
		}
	}
	return outcome
}

// run runs one job, and undoes its rows if it fails. An error from run itself fails the whole batch.
func (tx *Tx) run(j *Job, clock func() time.Time) error {
	if tx.batch.lockedElsewhere[j.Agreement] {
		j.Reply, j.Err = nil, errLocked
		if api.Recent(j.Seen, clock()) != nil {
			j.Err = api.ServiceUnavailable.Because("%v for too long; try again", errLocked)
		}
		return nil
	}
	return tx.database.Try(func() bool {
		j.Reply, j.Err = tx.attempt(j)
		_, keep := j.Err.(Recorded)
		return j.Err == nil || keep
	})
}

func (tx *Tx) attempt(j *Job) (reply []byte, err error) {
	// net/http would confine a panic to its request, but this is not its goroutine.
	defer func() {
		if cause := recover(); cause != nil {
			reply, err = nil, fmt.Errorf("panic: %v", cause)
		}
	}()
	return j.Work(tx)
}

func (tx *Tx) recheck(j *Job, now time.Time) error {
	for _, condition := range tx.conditions {
		if err := condition(max(tx.At, wire.TimeOf(now))); err != nil {
			return err
		}
	}
	return api.Recent(j.Seen, now)
}
