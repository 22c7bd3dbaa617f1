package archive

import (
	"errors"
	"slices"
	"time"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/claims"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/rules"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/sealed"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/verifier"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/metrics"
	"github.com/odexaevidence/odexa-evidence/verify"
)

// familyCheck checks related snapshots oldest first, so that the verifier pays
// once for each segment that they share.
type familyCheck struct {
	*check
	earlier *claims.Facts
	// own trusts the authority revisions that ownFiles lists, and nothing else.
	own      *rules.Anchors
	ownFiles []wire.Listed

	results    []Checked
	listed     map[wire.Digest]bool
	unlistable bool // a manifest is lost
}

func (f *familyCheck) run(group []*entry) error {
	var family []*summaryRow
	newest := map[agreementKey]int{}
	for i, e := range group {
		result := Checked{SnapshotID: e.snapshot.String(), Status: StatusSound}
		if e.summary != nil {
			result.Recorded, newest[e.summary.agreementKey], family = new(e.summary.public()), i, append(family, e.summary)
		}
		damaged, err := f.checkSnapshot(e, &result)
		if err != nil {
			return err
		}
		if damaged = append(e.faults(), damaged...); len(damaged) > 0 {
			result.Status, result.Faults = StatusDamaged, capped(damaged)
		}
		result.Known = result.Status == StatusUntrusted && f.known[result.SnapshotID]
		f.results = append(f.results, result)
	}
	f.earlier = nil
	for _, i := range newest {
		// Only a snapshot from after the use window shows that the agreement is
		// over. By the clock alone, a silent provider would turn green at its end.
		s := group[i].summary
		unfinished := s.snapshotAt < s.useExpiresAt || s.notEnded > 0
		f.results[i].Newest = true
		// Once its loss of trust is acknowledged, no newer snapshot may ever be accepted.
		f.results[i].Stale = unfinished && !f.results[i].Known && f.options.MaxAge != 0 && time.Since(s.snapshotAt.Std()) > f.options.MaxAge
	}
	// Whatever keeps two snapshots from being compared has been named above.
	divergences, _, err := f.divergences(family, f.known)
	for _, d := range divergences {
		later := &f.results[slices.IndexFunc(f.results, func(c Checked) bool { return c.SnapshotID == d.Later })]
		later.Divergences = append(later.Divergences, d)
	}
	return err
}

// splitFaults tells a verdict from a failure to reach one.
func splitFaults(err error) (wire.Faults, error) {
	if faults, ok := errors.AsType[wire.Faults](err); ok {
		return faults, nil
	}
	return nil, err
}

// checkSnapshot fills in result, and returns the damage.
func (f *familyCheck) checkSnapshot(e *entry, result *Checked) (wire.Faults, error) {
	s, err := f.snapshot(e.snapshot)
	if err != nil {
		f.unlistable = true
		return splitFaults(err)
	}
	for _, listed := range s.Body.Members {
		f.listed[listed.Digest] = true
	}
	facts, refusal, err := f.verify(s, f.config.Anchors)
	if len(refusal) > 0 {
		var damaged wire.Faults
		if facts, damaged, err = f.explainRefusal(s); len(damaged) > 0 {
			return damaged, err
		}
		result.Status, result.Faults = StatusUntrusted, refusal
	}
	if err != nil || e.summary == nil {
		return nil, err
	}
	if facts == nil {
		return f.checkConflictRows(e.summary)
	}
	return f.checkDerived(e.summary, facts, result)
}

func (f *familyCheck) verify(s stored, anchors *rules.Anchors) (*claims.Facts, wire.Faults, error) {
	config := f.config
	f.earlier = shared(f.earlier, s.Body)
	if config.Anchors = anchors; f.earlier != nil && f.earlier.Anchors == anchors {
		config.Earlier = f.earlier
	}
	// An index made under other anchors can serve the next run, but is not worth
	// its memory once this run builds one too.
	reusing := config.Earlier != nil
	src := watched{s.source(), func(path string) {
		if !reusing && wire.PlaceOf(path).Section == wire.Reports {
			f.earlier = nil
		}
	}}
	facts, err := verifier.Run(f.ctx, src, config)
	if err == nil {
		f.earlier = facts
	}
	faults, err := splitFaults(err)
	return facts, faults, err
}

// watched tells of each file that a source comes to.
type watched struct {
	*source
	at func(path string)
}

func (w watched) Next() (path string, size int64, err error) {
	path, size, err = w.source.Next()
	w.at(path)
	return path, size, err
}

// shared keeps of a snapshot only what the verifier can use for the next, so
// that two whole indexes are not in memory at once.
func shared(earlier *claims.Facts, next *wire.Manifest) *claims.Facts {
	if earlier == nil {
		return nil
	}
	listed := map[wire.Listed]bool{}
	for _, member := range next.Members {
		listed[member] = true
	}
	kept := new(claims.Index)
	for _, segment := range earlier.Reports.Segments {
		if !listed[segment.File] {
			break
		}
		kept.Segments = append(kept.Segments, segment)
	}
	return &claims.Facts{Anchors: earlier.Anchors, Manifest: earlier.Manifest, Agreement: earlier.Agreement, Parties: earlier.Parties, Reports: kept}
}

// explainRefusal tells damage from a loss of trust. A snapshot is intact if it
// has every file, and is valid for someone who trusts its own authority. The
// facts are nil if that authority has a gap, which only a trust file can fill.
func (f *familyCheck) explainRefusal(s stored) (facts *claims.Facts, damaged wire.Faults, err error) {
	var refusal wire.Faults
	if err = f.trustOwnAuthority(s); err == nil {
		facts, refusal, err = f.verify(s, f.own)
	}
	if _, err = splitFaults(err); err != nil || facts != nil {
		return facts, nil, err
	}
	// The verifier stops at the first lost file, or before it reads any.
	for _, listed := range s.Body.Members {
		_, err := s.r.member(listed)
		faults, err := splitFaults(err)
		if damaged = append(damaged, faults...); err != nil {
			return nil, nil, err
		}
	}
	if len(damaged) == 0 && (len(refusal) == 0 || slices.ContainsFunc(refusal, func(fault wire.Fault) bool { return fault.Code != wire.UntrustedAuthority })) {
		damaged = append(damage(hintThisSnapshot, "the stored snapshot is not valid under any trust, so it is not what was imported"), refusal...)
	}
	return nil, damaged, nil
}

func (f *familyCheck) trustOwnAuthority(s stored) error {
	files := slices.DeleteFunc(slices.Clone(s.Body.Members), func(l wire.Listed) bool { return wire.PlaceOf(l.Path).Section != wire.AuthoritySection })
	if f.own != nil && slices.Equal(files, f.ownFiles) {
		return nil // the verifier reuses segments only under the very same anchors
	}
	var origin rules.OriginAnchors
	for _, listed := range files {
		document, err := s.r.member(listed)
		if err != nil {
			return err
		}
		revision, err := wire.ParseDoc[wire.Authority](document)
		if err != nil {
			return lost(listed.Path)
		}
		origin.Revisions = append(origin.Revisions, revision)
	}
	f.own, f.ownFiles = &rules.Anchors{Origins: map[wire.Origin]rules.OriginAnchors{s.Body.Binding.Origin: origin}}, files
	return nil
}

func (f *familyCheck) checkConflictRows(summary *summaryRow) (wire.Faults, error) {
	if whole, err := summary.conflictsWhole(f.reader, func(*conflictRow) {}); err != nil || whole {
		return nil, err
	}
	return lostConflicts(summary), nil
}

func (f *familyCheck) checkDerived(summary *summaryRow, facts *claims.Facts, result *Checked) (wire.Faults, error) {
	evidence := new(verify.Evidence)
	sealed.Fill(evidence, facts)
	figures, err := metrics.Of(evidence, time.Time{})
	if err != nil {
		return nil, err
	}
	result.Unresolved, result.Findings = len(figures.Unresolved), map[metrics.FindingKind]int{}
	for _, finding := range figures.Findings {
		result.Findings[finding.Kind]++
	}
	d := derive(facts, figures)
	forged := damage(hintThisSnapshot, "the recorded figures or conflicts are not those that the snapshot gives")
	if summary.stated != d.stated || summary.derivation < 1 {
		return forged, nil
	}
	if agrees, err := d.agrees(f.reader, summary); err != nil || agrees {
		return nil, err
	}
	if damaged, err := f.checkConflictRows(summary); err != nil || len(damaged) > 0 {
		return damaged, err
	}
	switch {
	case summary.derivation == f.version:
		return forged, nil
	case summary.derivation < f.version:
		result.Outdated = true
	case result.Status == StatusSound:
		result.Status = StatusUnchecked
	}
	return nil, nil
}
