package query

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/odexaevidence/odexa-evidence/archive/types"
	"github.com/odexaevidence/odexa-evidence/internal/archive/cases"
	"github.com/odexaevidence/odexa-evidence/internal/archive/history"
	"github.com/odexaevidence/odexa-evidence/internal/archive/ledger"
	"github.com/odexaevidence/odexa-evidence/internal/archive/storage"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// Changes calls each for every change that the new imports bring, an agreement at a time.
func Changes(
	q *Query, filter types.Filter, since types.Since, decisions []types.Decision, each func(types.Change) error,
) (types.Changed, error) {
	if q.Err != nil {
		return types.Changed{}, q.Err
	}
	book, err := cases.NewBook(decisions)
	if err != nil {
		return types.Changed{}, err
	}
	arrived, err := arrivalsSince(q.Rows, since)
	if err != nil {
		return types.Changed{}, err
	}
	scan := NewScan(filter, ByAcquisition)
	err = scan.Run(q, func(a *Agreement) error {
		changes, err := arrived.changesOf(a, book)
		for _, change := range changes {
			if err := each(change); err != nil {
				return err
			}
		}
		return err
	})
	return types.Changed{Imports: int(arrived.numbers.Len()), Head: scan.Head, Coverage: scan.Coverage}, err
}

// arrivals is the new imports.
type arrivals struct {
	numbers storage.IDSet
	// earliest has, by agreement row, when its oldest new snapshot was taken.
	earliest map[int64]wire.Time
}

func (n *arrivals) isNew(summary *storage.Summary) bool { return n.numbers.Has(summary.Number) }

func arrivalsSince(rows storage.Reader, since types.Since) (*arrivals, error) {
	n := &arrivals{earliest: map[int64]wire.Time{}}
	first, err := firstSince(rows, since)
	if err != nil {
		return n, err
	}
	return n, history.EachEntry(rows, first, func(entry storage.Entry) error {
		// Clocks are set back, so an older time may follow a newer one.
		if entry.Import != nil && entry.Import.ImportedAt.Std().Before(since.Time) {
			return nil
		}
		n.numbers.Add(entry.Number)
		if s := entry.Summary; s != nil {
			n.earliest[s.AgreementRow] = min(s.SnapshotAt, cmp.Or(n.earliest[s.AgreementRow], storage.Newest))
		}
		return nil
	})
}

// firstSince returns a number before which no import is new.
func firstSince(rows storage.Reader, since types.Since) (int64, error) {
	if since.Head == "" {
		return firstImportedFrom(rows, since.Time)
	}
	if !since.Time.IsZero() {
		return 0, errors.New("archive: Since has both a head and a time")
	}
	head, err := history.ParseHead(since.Head)
	if err != nil {
		return 0, err
	}
	postings, err := ledger.Read(rows)
	if err != nil {
		return 0, err
	}
	link, found, err := history.FindHead(rows, postings, head)
	if err == nil && !found {
		return 0, history.HeadNotInChain(head)
	}
	return link.Number + 1, err
}

func firstImportedFrom(rows storage.Reader, from time.Time) (int64, error) {
	last, err := rows.Last()
	if err != nil {
		return 0, err
	}
	first := last.Number + 1
	err = storage.Each(rows, func(imported *storage.Import) error {
		if !imported.ImportedAt.Std().Before(from) {
			first = min(first, imported.Number)
		}
		return nil
	})
	return first, err
}

// changeSearch looks for one agreement's changes.
type changeSearch struct {
	agreement *Agreement
	isNew     func(*storage.Summary) bool
	book      *cases.Book
	readings  map[*View]*reading
}

func (n *arrivals) changesOf(a *Agreement, book *cases.Book) (changes []types.Change, err error) {
	from := storage.Newest
	for _, row := range a.Related.Rows {
		from = min(from, cmp.Or(n.earliest[row.ID], from))
	}
	if from == storage.Newest {
		return nil, nil
	}
	c := &changeSearch{agreement: a, isNew: n.isNew, book: book}
	if !a.forked() {
		// In one history, the snapshot before the new ones tells what was known.
		summaries, err := a.Related.SummariesAround(a.q.Rows, from)
		if err != nil {
			return nil, err
		}
		return c.newIssues(a.Related.OfAgreement(a.Current.Row.Agreement, summaries))
	}
	if changes, err = c.newDivergences(); err != nil {
		return nil, err
	}
	more, err := c.newIssues(a.History)
	return append(changes, more...), err
}

// newDivergences returns the agreement's forks and rollbacks that the earlier imports did not show.
func (c *changeSearch) newDivergences() (changes []types.Change, err error) {
	a := c.agreement
	standings, err := a.Walk.Standings(c.book)
	if err != nil {
		return nil, err
	}
	for _, s := range a.Walk.Splits {
		own := a.sidesOf(s)
		if len(own) == 0 {
			continue
		}
		isNew, err := a.Walk.IsNew(s, c.isNew)
		if err != nil {
			return nil, err
		}
		if !isNew {
			continue
		}
		v, err := a.View(slices.MaxFunc(own, func(x, y *storage.Summary) int { return cmp.Compare(x.Number, y.Number) }))
		if err != nil {
			return nil, err
		}
		changes = append(changes, types.Change{Problem: divergence(v, s), Decided: decided(standings[s])})
	}
	return changes, nil
}
