package archive

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/rules"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/sealed"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/metrics"
	"github.com/odexaevidence/odexa-evidence/trust"
)

// Snapshot is what an import recorded about a snapshot. The figures are as of
// SnapshotAt, and leave out signed_after_withdrawal, which depends on the trust file.
type Snapshot struct {
	SnapshotID   string    `json:"snapshot_id"`
	Import       int64     `json:"import"` // its number in the chain, from 1
	Origin       string    `json:"origin"`
	ServiceID    string    `json:"service_id"`
	AgreementID  string    `json:"agreement_id"`
	SnapshotAt   time.Time `json:"snapshot_at"`
	Profile      string    `json:"profile"` // the short name, such as "storage-free"
	ClientID     string    `json:"client_id"`
	PrincipalID  string    `json:"principal_id"`
	ResourceURL  string    `json:"resource_url"`
	UseExpiresAt time.Time `json:"use_expires_at"`

	State       string             `json:"state"`
	Retention   *metrics.Retention `json:"retention"` // nil without storage
	Reports     int64              `json:"reports"`
	Copies      int64              `json:"copies"`
	NotEnded    int64              `json:"not_ended"`    // copies with no end reported
	ByteSeconds string             `json:"byte_seconds"` // an exact decimal
	Unresolved  int64              `json:"unresolved"`
	Findings    int64              `json:"findings"`
}

func (s *summaryRow) public() Snapshot {
	snapshot := Snapshot{
		SnapshotID: s.snapshot.String(), Import: s.number, Origin: s.origin, ServiceID: s.service, AgreementID: s.agreement,
		SnapshotAt: s.snapshotAt.Std(), Profile: s.profile, ClientID: s.client, PrincipalID: s.principal, ResourceURL: s.resource,
		UseExpiresAt: s.useExpiresAt.Std(), State: s.state, Reports: s.reports, Copies: s.copies, NotEnded: s.notEnded,
		ByteSeconds: s.byteSeconds, Unresolved: s.unresolved, Findings: s.findings,
	}
	if s.retention != "" {
		snapshot.Retention = new(metrics.Retention(s.retention))
	}
	return snapshot
}

// consult runs use on the catalog. Its error is the damage met, if nothing worse.
func (a *Archive) consult(ctx context.Context, use func(*catalog) (wire.Faults, error)) error {
	c, err := a.catalog(ctx)
	if err != nil {
		return a.explain(ctx, err)
	}
	if len(c.entries) == 0 && !c.suspicious() {
		return a.errEmpty()
	}
	faults, err := use(c)
	return cmp.Or(a.explain(ctx, err), asError(slices.Concat(a.unsound, c.faults(), faults)))
}

// List returns every snapshot, by agreement and then oldest first. After damage
// it returns those that it can, with the error.
func (a *Archive) List(ctx context.Context) (snapshots []Snapshot, err error) {
	err = a.consult(ctx, func(c *catalog) (wire.Faults, error) {
		for _, summary := range c.current() {
			snapshots = append(snapshots, summary.public())
		}
		return nil, nil
	})
	return snapshots, err
}

// Head returns the digest that commits to every import so far, and their number.
// Keep it elsewhere, for [CheckOptions].
func (a *Archive) Head(ctx context.Context) (head string, imports int, err error) {
	var heads []wire.Digest
	err = a.consult(ctx, func(c *catalog) (wire.Faults, error) {
		heads, _ = c.chain()
		return nil, nil
	})
	if err != nil {
		return "", 0, err
	}
	return heads[len(heads)-1].String(), len(heads), nil
}

// Agreement is an agreement as its newest snapshot has it.
type Agreement struct {
	Snapshot
	Parties []Party `json:"parties"`
}

// Party is an agent, gateway or payer.
type Party struct {
	ID   string `json:"party_id"`
	Role string `json:"role"`
	// Trust is "pinned", "service_attested", or "untrusted" if the trust file
	// revokes a key of the party, pins another, or requires a pin that it lacks.
	Trust string `json:"trust"`
}

// Agreements returns every agreement, with its parties as roots sees them. Nil
// roots pin nothing. After damage it returns those that it can, with the error.
func (a *Archive) Agreements(ctx context.Context, roots *trust.Roots) (agreements []Agreement, err error) {
	anchors := cmp.Or(sealed.Open(cmp.Or(roots, new(trust.Roots))), new(rules.Anchors))
	err = a.consult(ctx, func(c *catalog) (faults wire.Faults, _ error) {
		for _, summary := range newestOfEach(c.current()) {
			parties, err := c.parties(summary, anchors)
			if isFault(err) {
				faults = append(faults, damage(hintThisSnapshot, "the parties of snapshot %s are missing or changed", summary.snapshot)...)
			} else if err != nil {
				return nil, err
			}
			agreements = append(agreements, Agreement{summary.public(), parties})
		}
		return faults, nil
	})
	return agreements, err
}

func (r *reader) parties(summary *summaryRow, anchors *rules.Anchors) (parties []Party, err error) {
	s, err := r.snapshot(summary.snapshot)
	if err != nil {
		return nil, err
	}
	text, err := s.file(wire.PartiesPath)
	if err != nil {
		return nil, err
	}
	listed, err := wire.Decode[wire.Parties](text)
	if err != nil {
		return nil, lost(wire.PartiesPath)
	}
	origin := anchors.Origins[wire.Origin(summary.origin)]
	for _, key := range listed.Parties {
		i := slices.IndexFunc(parties, func(p Party) bool { return p.ID == string(key.PartyID) })
		if i < 0 {
			i, parties = len(parties), append(parties, Party{string(key.PartyID), string(key.Role), "service_attested"})
			if len(origin.Pins[key.PartyID]) > 0 {
				parties[i].Trust = "pinned"
			}
		}
		if _, faults := rules.NewParties([]wire.Party{key}, nil, origin); len(faults)+len(anchors.CheckRevoked(key.Kid, key.JWK)) > 0 {
			parties[i].Trust = "untrusted"
		}
	}
	return parties, nil
}

// Conflicts is what is wrong with one agreement.
type Conflicts struct {
	Origin      string `json:"origin"`
	ServiceID   string `json:"service_id"`
	AgreementID string `json:"agreement_id"`
	// Unresolved and Findings are those of SnapshotID, the newest.
	SnapshotID  string               `json:"snapshot_id"`
	Unresolved  []metrics.Unresolved `json:"unresolved"`
	Findings    []metrics.Finding    `json:"findings"`
	Divergences []Divergence         `json:"divergences"` // among all its snapshots
}

// Conflicts calls each for every agreement that has any, and stops at its error.
func (a *Archive) Conflicts(ctx context.Context, each func(Conflicts) error) error {
	return a.consult(ctx, func(c *catalog) (faults wire.Faults, _ error) {
		for _, family := range families(c.current()) {
			divergences, uncompared, err := c.divergences(family, nil)
			if faults = append(faults, uncompared...); err != nil {
				return nil, err
			}
			for _, newest := range newestOfEach(slices.SortedFunc(slices.Values(family), inOrder)) {
				found, whole, err := c.conflictsOf(newest)
				if !whole {
					faults = append(faults, lostConflicts(newest)...)
				}
				found.Divergences = slices.DeleteFunc(slices.Clone(divergences), func(d Divergence) bool {
					return !slices.ContainsFunc(family, func(s *summaryRow) bool { return s.agreementKey == newest.agreementKey && d.involves(s.snapshot) })
				})
				if err == nil && len(found.Unresolved)+len(found.Findings)+len(found.Divergences) > 0 {
					err = each(found)
				}
				if err != nil {
					return nil, err
				}
			}
		}
		return faults, nil
	})
}

func (d Divergence) involves(id wire.Digest) bool {
	return d.Earlier == id.String() || d.Later == id.String()
}

func lostConflicts(summary *summaryRow) wire.Faults {
	return damage(hintThisSnapshot, "a row of conflicts for snapshot %s is missing or changed", summary.snapshot)
}

func (r *reader) conflictsOf(summary *summaryRow) (found Conflicts, whole bool, err error) {
	found = Conflicts{Origin: summary.origin, ServiceID: summary.service, AgreementID: summary.agreement, SnapshotID: summary.snapshot.String()}
	whole, err = summary.conflictsWhole(r, func(row *conflictRow) {
		if row.kind != unresolvedKind {
			found.Findings = append(found.Findings, metrics.Finding{Kind: metrics.FindingKind(row.kind), Subject: row.subject, Seconds: row.seconds, Count: row.count})
			return
		}
		unresolved := metrics.Unresolved{EventID: row.subject, Reasons: strings.Split(string(row.reasons), ",")}
		if row.copyID != "" {
			unresolved.CopyID = new(string(row.copyID))
		}
		found.Unresolved = append(found.Unresolved, unresolved)
	})
	slices.SortStableFunc(found.Unresolved, func(a, b metrics.Unresolved) int { return cmp.Compare(a.EventID, b.EventID) })
	slices.SortStableFunc(found.Findings, func(a, b metrics.Finding) int {
		return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Subject, b.Subject))
	})
	return found, whole, err
}
