package derive

import (
	"iter"
	"slices"

	"github.com/odexaevidence/odexa-evidence/archive/types"
	"github.com/odexaevidence/odexa-evidence/internal/archive/blobs"
	"github.com/odexaevidence/odexa-evidence/internal/archive/storage"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/claims"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/metrics"
)

// This file reads stored summaries. It is the one that knows what a legacy row lacks.

// Agrees reports whether a summary and its live details are what d gives.
func (d *Rows) Agrees(summary *storage.Summary, live []*storage.Step) bool {
	if summary.Header != d.Header || summary.Figures != d.Figures {
		return false
	}
	if summary.IsLegacy() {
		return d.hasConflicts(live)
	}
	return summary.Format2Fields.Equal(d.Format2) && areSame(live, d.Items)
}

// hasConflicts compares only the unresolved copies and findings, which every release has recorded alike.
func (d *Rows) hasConflicts(live []*storage.Step) bool {
	live = slices.DeleteFunc(slices.Clone(live), func(step *storage.Step) bool { return !step.IsConflict })
	return areSame(live, slices.Values(Conflicts(slices.Collect(d.Items))))
}

func areSame(live []*storage.Step, items iter.Seq[*storage.Item]) bool {
	missing, surplus := storage.Differ(live, items)
	return len(missing)+len(surplus) == 0
}

// Conflicts keeps the unresolved copies and findings.
func Conflicts(items []*storage.Item) []*storage.Item {
	return slices.DeleteFunc(items, func(item *storage.Item) bool { return !item.IsConflict() })
}

// IsWhole reports whether a summary has as many live details as it counts.
func IsWhole(summary *storage.Summary, live int) bool {
	want := summary.Unresolved + summary.Findings
	if !summary.IsLegacy() {
		want += summary.Gaps + summary.Copies
	}
	return int64(live) == want
}

// LostDetails is the fault of a summary whose details are not all there.
func LostDetails(summary *storage.Summary) wire.Faults {
	const message = "a row of details for snapshot %s is missing or changed"
	return storage.Damage(storage.HintThisSnapshot, message, summary.Snapshot)
}

// HasTrustInputs reports whether the archive has the trust inputs that a summary names.
func HasTrustInputs(files *blobs.Store, summary *storage.Summary) (bool, error) {
	if summary.IsLegacy() {
		return true, nil
	}
	_, found, err := files.Get(storage.TrustInputsBlob, wire.Digest(summary.TrustInputs))
	return found, err
}

// IsComplete reports whether a summary has all that [Rows] has, so that [Recorded] can read it.
func IsComplete(summary *storage.Summary) bool { return !summary.IsLegacy() }

// Recorded returns a complete summary's rows as they are stored.
func Recorded(rows storage.Reader, files *blobs.Store, summary *storage.Summary) (d *Rows, err error) {
	d = &Rows{Header: summary.Header, Figures: summary.Figures, Format2: summary.Format2Fields}
	d.Agreement, err = rows.AgreementRow(summary.AgreementRow)
	if err != nil {
		return nil, err
	}
	d.TrustInputs, _, err = files.Get(storage.TrustInputsBlob, wire.Digest(summary.TrustInputs))
	if err != nil {
		return nil, err
	}
	if d.Agreement == nil || d.TrustInputs == nil {
		return nil, LostDetails(summary)
	}
	details, err := rows.Details(summary.AgreementRow)
	d.Items = slices.Values(storage.LiveItems(details, summary.LastDetail))
	return d, err
}

// Describe returns what a summary says, for a caller.
func Describe(row *storage.AgreementRow, s *storage.Summary) types.Snapshot {
	snapshot := types.Snapshot{
		SnapshotID: s.Snapshot.String(), Import: s.Number, SnapshotAt: s.SnapshotAt.Std(),
		Origin: row.Origin, ServiceID: row.ServiceID, AgreementID: row.AgreementID, Profile: row.Profile,
		ClientID: row.ClientID, PrincipalID: row.PrincipalID, ResourceURL: row.ResourceURL,
		UseExpiresAt: row.UseExpiresAt.Std(), State: s.State, Reports: s.Reports, Copies: s.Copies,
		NotEnded: s.NotEnded, ByteSeconds: s.ByteSeconds, Unresolved: s.Unresolved, Findings: s.Findings,
	}
	if s.Retention != "" {
		snapshot.Retention = new(metrics.Retention(s.Retention))
	}
	if !s.IsLegacy() {
		snapshot.Gaps = new(s.Gaps)
	}
	return snapshot
}

// Loaded is a stored summary as this release would record it.
type Loaded struct {
	Summary *storage.Summary
	// TrustInputs is nil if they cannot be had, and Unreadable then says why.
	TrustInputs *claims.TrustInputs
	Unreadable  wire.Faults
	// Derived is nil unless the snapshot was derived anew. Its items then replace the stored details.
	Derived *Rows
	// Partial says that the snapshot had to be derived anew, and could not be.
	// Its copies and gaps are then unknown.
	Partial bool
	// Damage is what was found missing or changed.
	Damage wire.Faults
}

// Loader reads summaries, and derives anew those that are legacy or outdated. It is for one goroutine.
type Loader struct {
	verifier *Verifier
	files    *blobs.Store
	review   Review
	// incremental is for the agreement row that was derived last.
	incremental  *Incremental
	agreementRow int64
}

// NewLoader returns a loader of the summaries in rows.
func NewLoader(v *Verifier, rows storage.Reader, files *blobs.Store) *Loader {
	return &Loader{verifier: v, files: files, review: LastReview(rows)}
}

// IsOutdated reports whether a summary may lack what this release would find.
func (l *Loader) IsOutdated(summary *storage.Summary) bool {
	return l.review.leavesOut(summary) || slices.Contains(l.review.Except, summary.ID)
}

// Load returns an error only if the archive cannot be read at all.
func (l *Loader) Load(summary *storage.Summary) (loaded Loaded, err error) {
	loaded.Summary = summary
	var encoded []byte
	if summary.IsLegacy() {
		encoded, err = l.refresh(&loaded)
	} else {
		encoded, _, err = l.files.Get(storage.TrustInputsBlob, wire.Digest(summary.TrustInputs))
	}
	if err == nil {
		if loaded.TrustInputs, err = wire.Decode[claims.TrustInputs](encoded); err != nil {
			loaded.TrustInputs, err = nil, storage.Lost(wire.PartiesPath)
		}
	}
	loaded.Unreadable, err = storage.Split(err)
	if storage.IsDamage(loaded.Unreadable) {
		const message = "the keys and parties of snapshot %s are missing or changed"
		loaded.Damage = storage.Damage(storage.HintThisSnapshot, message, summary.Snapshot)
	}
	if loaded.TrustInputs == nil || !l.IsOutdated(summary) || !mayHaveChanged(summary, loaded.TrustInputs) {
		return loaded, err
	}
	_, err = l.refresh(&loaded)
	faults, err := storage.Split(err)
	if storage.IsDamage(faults) {
		const message = "a file of snapshot %s is missing or changed"
		loaded.Damage = storage.Damage(storage.HintThisSnapshot, message, summary.Snapshot)
	}
	return loaded, err
}

// refresh puts what the snapshot gives in the place of what was recorded, and returns its trust inputs.
func (l *Loader) refresh(loaded *Loaded) ([]byte, error) {
	d, err := l.derive(loaded.Summary)
	if err != nil {
		loaded.Partial = true
		return nil, err
	}
	loaded.Summary = new(*loaded.Summary)
	loaded.Summary.Figures, loaded.Summary.Format2Fields = d.Figures, d.Format2
	d.Detach()
	loaded.Derived = d
	return d.TrustInputs, nil
}

// derive verifies a snapshot anew. If it cannot, the error is a fault.
func (l *Loader) derive(summary *storage.Summary) (*Rows, error) {
	if l.incremental == nil || l.agreementRow != summary.AgreementRow {
		l.incremental, l.agreementRow = l.verifier.Incremental(), summary.AgreementRow
	}
	return l.incremental.Derive(l.files, summary.Snapshot)
}

// HasItems reports whether a summary's live details are those that its snapshot gives.
func (l *Loader) HasItems(summary *storage.Summary, live []*storage.Step) (bool, error) {
	d, err := l.derive(summary)
	switch {
	case err != nil:
		return false, storage.UnlessFault(err)
	case summary.IsLegacy() || l.IsOutdated(summary):
		return d.hasConflicts(live), nil
	}
	return areSame(live, d.Items), nil
}
