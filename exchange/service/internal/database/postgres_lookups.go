package database

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/jackc/pgx/v5"

	"github.com/odexaevidence/odexa-evidence/internal/parallel"
	"github.com/odexaevidence/odexa-evidence/internal/store/postgres"
)

// maxLookups bounds the queries that share one round trip.
const maxLookups = 128

// lookups sends together the queries outside any transaction that arrive during the previous round trip.
type lookups struct {
	waiting chan *lookup
	stopped <-chan struct{}
	stop    func()
}

type lookup struct {
	query *pgx.QueuedQuery
	done  chan error
}

func (db *serverDB) startLookups() *lookups {
	ctx, stop := context.WithCancel(context.Background())
	l := &lookups{make(chan *lookup), ctx.Done(), stop}
	go func() {
		for batch := l.next(); batch != nil; batch = l.next() {
			err := db.session(ctx, answerWithin, "", func(tx *serverTx) error {
				for _, lookup := range batch {
					tx.queued = append(tx.queued, lookup.query)
				}
				// A standby or another store could lack a row, and a client would be refused for good.
				return tx.requireDurable()
			})
			for _, lookup := range batch {
				lookup.done <- err
			}
		}
	}()
	return l
}

func (l *lookups) next() []*lookup { return parallel.Gather(l.waiting, l.stopped, maxLookups) }

// Each is for a query that ends at once, since others wait behind it.
func (db *serverDB) Each(ctx context.Context, scan func(Row) error, query string, args ...any) error {
	var scanErr error
	queued, err := queryOf(scan, &scanErr, query, args)
	if err != nil {
		return err
	}
	// No row has such a key, and the server would fail all the queries that it came with.
	if slices.ContainsFunc(queued.Arguments, isBadText) {
		return nil
	}
	mine := &lookup{queued, make(chan error, 1)}
	select {
	case db.lookups.waiting <- mine:
		err = <-mine.done
		return cmp.Or(scanErr, err)
	case <-db.lookups.stopped:
		return postgres.Unreachable(db.name, errors.New("it was closed"))
	case <-ctx.Done():
		return ctx.Err()
	}
}

func isBadText(value any) bool {
	text, _ := value.(string)
	return !utf8.ValidString(text) || strings.ContainsRune(text, 0)
}
