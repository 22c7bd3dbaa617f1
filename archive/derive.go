package archive

import (
	"cmp"
	"slices"
	"sort"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/claims"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/metrics"
)

// currentDerivation numbers the rules behind [derived] and the conflicts. Raise
// it with any change that gives other values for the same snapshot: rows of a
// lower number are then outdated, where they would otherwise look forged.
const currentDerivation = 1

// agreementKey tells agreements apart: an id is unique only within a service.
type agreementKey struct{ origin, service, agreement string }

// stated is what a snapshot says outright. No release reads it differently.
type stated struct {
	agreementKey
	offer                       wire.Digest
	snapshotAt, useExpiresAt    wire.Time
	profile                     string
	client, principal, resource string
	// records counts the lines that a comparison of snapshots covers.
	records, reports int64
}

// derived is what the metrics make of a snapshot, whatever the trust file says.
type derived struct {
	state                string
	retention            nullable
	copies, notEnded     int64
	byteSeconds          string
	unresolved, findings int64
}

const unresolvedKind = "unresolved"

// conflict is an unresolved copy or a finding.
type conflict struct {
	kind, subject   string
	copyID, reasons nullable
	seconds, count  int64
}

// compare is the order of the metrics: unresolved copies, then findings.
func (c conflict) compare(other conflict) int {
	rank := func(c conflict) string { return strings.TrimPrefix(c.kind, unresolvedKind) }
	return cmp.Or(cmp.Compare(rank(c), rank(other)), cmp.Compare(c.subject, other.subject))
}

// derivation is all that the archive records about a verified snapshot.
type derivation struct {
	stated
	derived
	figures *metrics.Figures
	// withdrawn is the run of findings that depend on the trust file.
	withdrawn struct{ from, count int }
}

func derive(facts *claims.Facts, figures *metrics.Figures) *derivation {
	binding, offer := facts.Manifest.Binding, facts.Agreement.Offer
	d := &derivation{figures: figures, stated: stated{
		agreementKey: agreementKey{string(binding.Origin), string(binding.ServiceID), figures.AgreementID},
		offer:        offer.Digest, snapshotAt: facts.Manifest.SnapshotAt, useExpiresAt: facts.Agreement.Receipt.Body.UseExpiresAt,
		profile: facts.Agreement.Profile.String(),
		client:  string(offer.Body.ClientID), principal: string(offer.Body.PrincipalID), resource: string(offer.Body.ResourceURL),
		records: int64(len(facts.Payments) + len(facts.Statuses) + facts.Admissions.Len() + facts.Reports.Len()),
		reports: int64(facts.Reports.Len()),
	}}
	for i, finding := range slices.Backward(figures.Findings) {
		if finding.Kind == metrics.SignedAfterWithdrawal {
			d.withdrawn.from, d.withdrawn.count = i, d.withdrawn.count+1
		}
	}
	d.derived = derived{state: figures.State, byteSeconds: "0", unresolved: int64(len(figures.Unresolved)), findings: int64(len(figures.Findings) - d.withdrawn.count)}
	if storage := figures.Storage; storage != nil {
		d.retention, d.copies, d.byteSeconds = nullable(storage.Retention), int64(storage.Copies), storage.ByteSeconds
		d.notEnded = int64(storage.Open + storage.Unstarted)
		if storage.Unresolved > 0 { // the figures do not say which of those have ended
			for _, c := range facts.ViewAt(facts.Manifest.SnapshotAt).Copies {
				if c.Reasons != 0 && !c.HasEnd {
					d.notEnded++
				}
			}
		}
	}
	return d
}

func (d derived) conflicts() int { return int(d.unresolved + d.findings) }

// conflict reads from the figures, which may be too large to copy.
func (d *derivation) conflict(i int) conflict {
	if i < len(d.figures.Unresolved) {
		u := d.figures.Unresolved[i]
		c := conflict{kind: unresolvedKind, subject: u.EventID, reasons: nullable(strings.Join(u.Reasons, ","))}
		if u.CopyID != nil {
			c.copyID = nullable(*u.CopyID)
		}
		return c
	}
	if i -= len(d.figures.Unresolved); i >= d.withdrawn.from {
		i += d.withdrawn.count
	}
	f := d.figures.Findings[i]
	return conflict{kind: string(f.Kind), subject: f.Subject, seconds: f.Seconds, count: f.Count}
}

// match returns, for each conflict, the id of a row in spans that holds it, or 0.
func (d *derivation) match(r *reader, spans []span) (ids []int64, err error) {
	ids = make([]int64, d.conflicts())
	return ids, scanConflicts(r, spans, func(row *conflictRow) error {
		i := sort.Search(len(ids), func(i int) bool { return d.conflict(i).compare(row.conflict) >= 0 })
		for ; i < len(ids) && d.conflict(i).compare(row.conflict) == 0; i++ {
			if ids[i] == 0 && d.conflict(i) == row.conflict {
				ids[i] = row.id
				break
			}
		}
		return nil
	})
}

// agrees reports whether a summary and its conflicts are what d gives.
func (d *derivation) agrees(r *reader, summary *summaryRow) (bool, error) {
	if summary.derived != d.derived {
		return false, nil
	}
	ids, err := d.match(r, summary.spans())
	return !slices.Contains(ids, 0) && formatSpans(ids) == summary.conflictIDs, err
}

func scanConflicts(r *reader, spans []span, each func(*conflictRow) error) error {
	for _, ids := range spans {
		if err := scan(r, ids, each); err != nil {
			return err
		}
	}
	return nil
}

// conflictsWhole reports whether every row that a summary names is sound.
func (s *summaryRow) conflictsWhole(r *reader, each func(*conflictRow)) (bool, error) {
	sound := 0
	err := scanConflicts(r, s.spans(), func(row *conflictRow) error {
		sound++
		each(row)
		return nil
	})
	return sound == s.conflicts(), err
}

// spans returns the ids of a summary's conflicts. Successive snapshots share
// most, so a few spans stand for them where a join table would repeat each.
func (s *summaryRow) spans() (spans []span) {
	if json.Unmarshal([]byte(s.conflictIDs), &spans) != nil {
		return nil // the conflicts then count as lost
	}
	return spans
}

func formatSpans(ids []int64) string {
	spans := []span{}
	for _, id := range slices.Sorted(slices.Values(ids)) {
		spans = extend(spans, span{id, id})
	}
	return string(wire.Encode(spans))
}

// extend adds a span that starts no earlier than the last.
func extend(spans []span, next span) []span {
	if last := len(spans) - 1; last >= 0 && next[0]-1 <= spans[last][1] {
		spans[last][1] = max(spans[last][1], next[1])
		return spans
	}
	return append(spans, next)
}

// spansOf returns, in order and once each, the conflicts of all the summaries.
func spansOf(summaries []*summaryRow) (merged []span) {
	var spans []span
	for _, summary := range summaries {
		spans = append(spans, summary.spans()...)
	}
	slices.SortFunc(spans, func(a, b span) int { return cmp.Compare(a[0], b[0]) })
	for _, next := range spans {
		merged = extend(merged, next)
	}
	return merged
}

func covers(merged []span, id int64) bool {
	i := sort.Search(len(merged), func(i int) bool { return merged[i][1] >= id })
	return i < len(merged) && merged[i][0] <= id
}
