package query

import (
	"github.com/odexaevidence/odexa-evidence/internal/archive/derive"
	"github.com/odexaevidence/odexa-evidence/internal/archive/history"
	"github.com/odexaevidence/odexa-evidence/internal/archive/storage"
)

// account is a reader that keeps account of the rows it gave out. A checksum shows that a
// row is unchanged, but not that no other was left out. That shows in the ids, which run
// without a gap: each must turn up under exactly one agreement row.
type account struct {
	storage.Reader

	agreementRows []int64
	// summaries has the ids that were listed, and repeated says that one came twice.
	summaries storage.IDSet
	repeated  bool
	// details has the ids of the rows that were read, of the agreement rows in detailed.
	details  storage.IDSet
	detailed map[int64]bool
	// firstUnread is the lowest number that was asked of the chain and did not come whole, or 0.
	firstUnread int64

	// lastDetails repeats the last answer, since the steps of a question ask the same.
	lastDetails   []*storage.Detail
	lastDetailsOf *int64
}

func newAccount(rows storage.Reader) *account {
	return &account{Reader: rows, detailed: map[int64]bool{}}
}

// tally takes in the summaries of some agreement rows.
func (a *account) tally(related *history.Related) error {
	for _, row := range related.Rows {
		tally, err := a.Tally(row.ID)
		if err != nil {
			return err
		}
		a.agreementRows = append(a.agreementRows, row.ID)
		for _, id := range tally.IDs {
			a.repeated = !a.summaries.Add(id) || id < 1 || a.repeated
		}
	}
	return nil
}

func (a *account) Details(agreementRow int64) ([]*storage.Detail, error) {
	if a.lastDetailsOf != nil && *a.lastDetailsOf == agreementRow {
		return a.lastDetails, nil
	}
	details, err := a.Reader.Details(agreementRow)
	if err != nil {
		return nil, err
	}
	a.detailed[agreementRow] = true
	for _, row := range details {
		a.details.Add(row.ID)
	}
	a.lastDetails, a.lastDetailsOf = details, &agreementRow
	return details, nil
}

func (a *account) Entries(first, last int64) ([]storage.Entry, error) {
	entries, err := a.Reader.Entries(first, last)
	next := max(first, 1)
	for _, entry := range entries {
		if entry.Number == next && len(entry.Faults()) == 0 {
			next++
		}
	}
	if next <= last && (a.firstUnread == 0 || next < a.firstUnread) {
		a.firstUnread = next
	}
	return entries, err
}

// balances reports whether the summaries, holes and links are those of so many snapshots.
func (a *account) balances(snapshots, holes int64) bool {
	return a.summaries.Len()+holes == snapshots && !a.repeated && (a.firstUnread == 0 || a.firstUnread > snapshots)
}

// lostDetailIDs returns the ids that no agreement row has, in order. It is nil if no
// details were read, since the answer then rests on none.
func (a *account) lostDetailIDs() (lost []int64, err error) {
	if len(a.detailed) == 0 {
		return nil, nil
	}
	for _, agreementRow := range a.agreementRows {
		if a.detailed[agreementRow] {
			continue
		}
		ids, err := a.DetailIDs(agreementRow)
		if err != nil {
			return nil, err
		}
		for _, id := range ids {
			a.details.Add(id)
		}
	}
	last, err := a.LastID(storage.Details)
	const maxLost = 1 << 22 // a damaged id may lie any distance away
	for id := int64(1); id <= last && len(lost) < maxLost; id++ {
		if !a.details.Has(id) {
			lost = append(lost, id)
		}
	}
	return lost, err
}

// checkDetails notes the snapshots whose items are wrong for a lost row. A repair
// leaves the gap in the ids, so only deriving the snapshots anew can tell.
func (q *Query) checkDetails() error {
	lost, err := q.account.lostDetailIDs()
	if err != nil || len(lost) == 0 {
		return err
	}
	owners, err := q.Rows.DetailOwners(lost)
	if err != nil {
		return err
	}
	for _, agreementRow := range q.account.agreementRows {
		if owners[agreementRow] && q.account.detailed[agreementRow] {
			if err := q.checkDetailsOf(agreementRow, lost[0]); err != nil {
				return err
			}
		}
	}
	return nil
}

func (q *Query) checkDetailsOf(agreementRow, firstLost int64) error {
	summaries, err := q.Rows.Summaries(agreementRow, 0)
	if err != nil {
		return err
	}
	log, err := q.Rows.Log(agreementRow)
	if err != nil {
		return err
	}
	for _, summary := range history.ByAge(summaries) {
		if summary.LastDetail < firstLost {
			continue
		}
		isRight, err := q.Loader.HasItems(summary, log.Live(summary.LastDetail))
		if err != nil {
			return err
		}
		if !isRight {
			q.note(derive.LostDetails(summary))
		}
	}
	return nil
}
