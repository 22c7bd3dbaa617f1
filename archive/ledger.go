package archive

import (
	"slices"

	"github.com/odexaevidence/odexa-evidence/internal/archive/storage"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// ledger accounts for the rows that an inquiry was given. A seal shows that a row is
// unchanged, but not that no other was left out. That shows in the ids, which run
// without a gap: each must turn up under exactly one subject.
type ledger struct {
	subjects []int64
	// summaries has the ids that were listed, and repeated says that one came twice.
	summaries idSet
	repeated  bool
	// details has the ids of the sealed rows that were read, of the subjects in detailed.
	details  idSet
	detailed map[int64]bool
	// firstUnread is the lowest number that was asked of the chain and did not come whole, or 0.
	firstUnread int64
}

// idSet takes a bit for each id.
type idSet struct {
	words map[int64]uint64
	count int64
}

func (s *idSet) has(id int64) bool { return s.words[id>>6]&(1<<(id&63)) != 0 }

// add reports whether the id is new.
func (s *idSet) add(id int64) bool {
	if s.has(id) {
		return false
	}
	put(&s.words, id>>6, s.words[id>>6]|1<<(id&63))
	s.count++
	return true
}

func (l *ledger) noteTally(subject int64, tally storage.Tally) {
	l.subjects = append(l.subjects, subject)
	for _, id := range tally.IDs {
		if !l.summaries.add(id) || id < 1 {
			l.repeated = true
		}
	}
}

func (l *ledger) noteDetails(subject int64, details []*storage.Detail) {
	put(&l.detailed, subject, true)
	for _, row := range details {
		l.details.add(row.ID)
	}
}

func (l *ledger) noteEntries(first, last int64, entries []storage.Entry) {
	next := max(first, 1)
	for _, entry := range entries {
		if entry.Number == next && len(entry.Faults()) == 0 {
			next++
		}
	}
	if next <= last && (l.firstUnread == 0 || next < l.firstUnread) {
		l.firstUnread = next
	}
}

// balances reports whether the summaries and links are those of so many snapshots.
func (l *ledger) balances(snapshots int64) bool {
	return l.summaries.count == snapshots && !l.repeated && (l.firstUnread == 0 || l.firstUnread > snapshots)
}

// lostDetailIDs returns the ids that no subject has, in order. It is nil if no
// details were read, since the answer then rests on none.
func (l *ledger) lostDetailIDs(rows storage.Reader) (lost []int64, err error) {
	if len(l.detailed) == 0 {
		return nil, nil
	}
	for _, subject := range l.subjects {
		if l.detailed[subject] {
			continue
		}
		ids, err := rows.DetailIDs(subject)
		if err != nil {
			return nil, err
		}
		for _, id := range ids {
			l.details.add(id)
		}
	}
	last, err := rows.LastID(storage.Details)
	// A damaged id may lie any distance away.
	const maxLost = 1 << 22
	for id := int64(1); id <= last && len(lost) < maxLost; id++ {
		if !l.details.has(id) {
			lost = append(lost, id)
		}
	}
	return lost, err
}

// checkDetails notes the snapshots whose items are wrong for a lost row. A repair
// leaves the gap in the ids, so only deriving the snapshots anew can tell.
func (q *inquiry) checkDetails() error {
	lost, err := q.ledger.lostDetailIDs(q.rows)
	if err != nil || len(lost) == 0 {
		return err
	}
	owners, err := q.rows.DetailOwners(lost)
	if err != nil {
		return err
	}
	for _, subject := range q.ledger.subjects {
		if owners[subject] && q.ledger.detailed[subject] {
			if err := q.checkDetailsOf(subject, lost[0]); err != nil {
				return err
			}
		}
	}
	return nil
}

func (q *inquiry) checkDetailsOf(subject, firstLost int64) error {
	summaries, err := q.rows.Summaries(subject, 0)
	if err != nil {
		return err
	}
	details, err := q.rows.Details(subject)
	if err != nil {
		return err
	}
	var log storage.Log
	for _, row := range details {
		log = append(log, row.Step())
	}
	for _, summary := range currentByAge(summaries) {
		if summary.LastDetail < firstLost {
			continue
		}
		d, err := q.derive(summary)
		if err != nil && !wire.IsVerdict(err) {
			return err
		}
		if d == nil || !d.hasItems(summary, log.Live(summary.LastDetail), q.isOutdated(summary)) {
			q.note(lostDetails(summary))
		}
	}
	return nil
}

// reaches reports whether a subject's details hold the last row of a summary. The
// loss of a table's last rows leaves no gap in its ids.
func reaches(details []*storage.Detail, summary *storage.Summary) bool {
	isLast := func(row *storage.Detail) bool { return row.ID == summary.LastDetail }
	return summary.LastDetail == 0 || slices.ContainsFunc(details, isLast)
}
