package archive

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/odexaevidence/odexa-evidence/internal/archive/storage"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/metrics"
	"github.com/odexaevidence/odexa-evidence/trust"
)

// Since says which imports are new: those after a head, or those made at or after
// a time, by the clock of the machine that imported them. Set at most one. In the
// zero value all are new.
type Since struct {
	Head string
	Time time.Time
}

// Change is something wrong that the new imports show, and the earlier ones did not.
type Change struct {
	// Kind is a kind of finding or gap, or "unresolved", "fork", "rollback" or
	// "untrusted". The last stands for all of an agreement's new snapshots that the
	// trust file refuses.
	Kind string `json:"kind"`
	// Class is "finding", "gap", "unresolved", "history" or "trust".
	Class string `json:"class"`
	// Party is whose duty a finding is about. It may be another than the principal's agent.
	Party metrics.Party `json:"party,omitzero"`

	Origin      string `json:"origin"`
	ServiceID   string `json:"service_id"`
	AgreementID string `json:"agreement_id"`
	PrincipalID string `json:"principal_id"`
	ClientID    string `json:"client_id"`
	ResourceURL string `json:"resource_url"`

	// Subject is that of a finding, or the event id of an unresolved copy's write.
	Subject string   `json:"subject,omitzero"`
	CopyID  string   `json:"copy_id,omitzero"`
	Reasons []string `json:"reasons,omitzero"` // of an unresolved copy, or the codes of a refusal
	Seconds int64    `json:"seconds,omitzero"`
	// AtLeast says that the copy has no end, so that Seconds may grow.
	AtLeast    bool        `json:"at_least,omitzero"`
	Count      int64       `json:"count,omitzero"`
	Divergence *Divergence `json:"divergence,omitzero"`
	// Withheld has the kinds that only refused snapshots show. Count is then their rows.
	Withheld []string `json:"withheld,omitzero"`

	// SnapshotID is the latest new snapshot that shows it.
	SnapshotID string    `json:"snapshot_id"`
	SnapshotAt time.Time `json:"snapshot_at"`
	Trust      Trust     `json:"trust"`
	// Superseded says that the snapshot by which the agreement counts does not show
	// it: later reports have settled it, or it is on the other side of a fork.
	Superseded bool `json:"superseded"`
	// Repeated says that earlier imports showed it too, but none that is still trusted.
	Repeated bool `json:"repeated"`
}

const (
	historyClass = "history"
	trustClass   = "trust"
)

// Alarms reports whether a selection names the change. A fork or a rollback always
// alarms, since it can hide anything. A repeated change has had its alarm.
func (c Change) Alarms(selection metrics.Selection) bool {
	if c.Class == historyClass {
		return true
	}
	if c.Class == trustClass {
		return slices.ContainsFunc(c.Withheld, func(kind string) bool { return selects(selection, kind) })
	}
	return !c.Repeated && selects(selection, c.Kind)
}

func selects(selection metrics.Selection, kind string) bool {
	switch {
	case kind == storage.UnresolvedItem:
		return selection.Unresolved()
	case slices.Contains(metrics.GapKinds(), metrics.GapKind(kind)):
		return selection.Gap(metrics.GapKind(kind))
	}
	return selection.Finding(metrics.FindingKind(kind))
}

// Changed says what [Archive.Changes] looked at.
type Changed struct {
	Imports int // the new ones, of any agreement
	// Head is the Since that goes on where this left off. It is "" after an error.
	Head     string
	Coverage Coverage
}

// Changes calls each for every change, an agreement at a time, and stops at its
// error. It looks at every new snapshot, not only the newest, and a finding that
// has grown is not new. Nil roots refuse nothing. After damage it gives the changes
// that it can, and returns the error.
func (a *Archive) Changes(ctx context.Context, roots *trust.Roots, filter Filter, since Since, each func(Change) error) (Changed, error) {
	q, err := a.startInquiry(ctx, roots)
	if err != nil {
		return Changed{}, err
	}
	arrived, err := arrivalsSince(q.rows, since)
	if err != nil {
		return Changed{}, err
	}
	survey := newSurvey(filter, true)
	err = survey.runIn(q, func(one *surveyed) error {
		changes, err := arrived.changesOf(one)
		for _, change := range changes {
			if err := each(change); err != nil {
				return err
			}
		}
		return err
	})
	changed := Changed{Imports: len(arrived.numbers), Coverage: survey.coverage}
	if err == nil {
		changed.Head = survey.last.Head().String()
	}
	return changed, err
}

// arrivals is the new imports.
type arrivals struct {
	numbers map[int64]bool
	// earliest has, by subject, when its oldest new snapshot was taken.
	earliest map[int64]wire.Time
	// news is of the last family that needed it.
	news *familyNews
}

func (n *arrivals) isNew(summary *storage.Summary) bool { return n.numbers[summary.Number] }

func arrivalsSince(rows storage.Reader, since Since) (*arrivals, error) {
	n := &arrivals{numbers: map[int64]bool{}, earliest: map[int64]wire.Time{}}
	first, err := firstSince(rows, since)
	if err != nil {
		return n, err
	}
	return n, eachEntry(rows, first, func(entry storage.Entry) error {
		// Clocks are set back, so an older time may follow a newer one.
		if entry.Import != nil && entry.Import.ImportedAt.Std().Before(since.Time) {
			return nil
		}
		n.numbers[entry.Number] = true
		if s := entry.Summary; s != nil {
			n.earliest[s.AgreementRow] = min(s.SnapshotAt, cmp.Or(n.earliest[s.AgreementRow], storage.Newest))
		}
		return nil
	})
}

// firstSince returns a number before which no import is new.
func firstSince(rows storage.Reader, since Since) (int64, error) {
	if since.Head == "" {
		return firstImportedFrom(rows, since.Time)
	}
	if !since.Time.IsZero() {
		return 0, errors.New("archive: Since has both a head and a time")
	}
	head, err := wire.Parse[wire.Digest](since.Head)
	if err != nil {
		return 0, fmt.Errorf("the head %w", err)
	}
	link, found, err := findHead(rows, head)
	if err == nil && !found {
		return 0, headNotInChain(head)
	}
	return link.Number + 1, err
}

func firstImportedFrom(rows storage.Reader, from time.Time) (int64, error) {
	last, _, err := rows.Last()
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

func (n *arrivals) changesOf(one *surveyed) ([]Change, error) {
	from := storage.Newest
	for _, subject := range one.family.subjects {
		from = min(from, cmp.Or(n.earliest[subject.ID], from))
	}
	if from == storage.Newest {
		return nil, nil
	}
	c, err := n.newSearch(one, from)
	if err != nil {
		return nil, err
	}
	departures, err := c.newDepartures()
	if err != nil {
		return nil, err
	}
	troubles, err := c.newTroubles()
	return append(departures, troubles...), err
}

// changeSearch looks for one agreement's changes.
type changeSearch struct {
	*surveyed
	isNew     func(*storage.Summary) bool
	summaries []*storage.Summary // of its family, by age
	news      *familyNews        // nil if the agreement has one history
	views     map[wire.Digest]*view
}

// newSearch takes the time of the family's oldest new snapshot.
func (n *arrivals) newSearch(one *surveyed, from wire.Time) (c *changeSearch, err error) {
	c = &changeSearch{surveyed: one, isNew: n.isNew}
	c.views = map[wire.Digest]*view{one.newest.Snapshot: one.newest, one.view.Snapshot: one.view}
	if len(one.divergences) == 0 {
		// In one history, the snapshot before the new ones tells what was known.
		c.summaries, err = one.family.summariesAround(one.q.rows, from)
		return c, err
	}
	c.news, err = n.newsOf(one.q, one.family)
	if err != nil {
		return nil, err
	}
	c.summaries = c.news.summaries
	return c, nil
}

func changeIn(v *view, class, kind string) Change {
	return Change{
		Kind: kind, Class: class, Origin: v.subject.Origin, ServiceID: v.subject.ServiceID, AgreementID: v.subject.AgreementID,
		PrincipalID: v.subject.PrincipalID, ClientID: v.subject.ClientID, ResourceURL: v.subject.ResourceURL,
		SnapshotID: v.Snapshot.String(), SnapshotAt: v.SnapshotAt.Std(), Trust: v.trust,
	}
}

// viewOf makes each view once.
func (c *changeSearch) viewOf(summary *storage.Summary) (v *view, err error) {
	if c.views[summary.Snapshot] == nil {
		c.views[summary.Snapshot], err = c.q.view(c.family.subjectOf(summary), summary)
	}
	return c.views[summary.Snapshot], err
}
