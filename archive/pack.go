package archive

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/odexaevidence/odexa-evidence/internal/authority/address"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/files"
	"github.com/odexaevidence/odexa-evidence/metrics"
	"github.com/odexaevidence/odexa-evidence/trust"
)

// PackOptions adjusts [Archive.Pack].
type PackOptions struct {
	// Version is the release that the pages say made them.
	Version string
}

// Pack says what a pack holds, and what it leaves out.
type Pack struct {
	PrincipalID string `json:"principal_id"`
	// Trust is [Trusted], or [TrustNotChecked] for a pack made without a trust file.
	Trust Trust `json:"trust"`
	// TrustDigest is that of the pack's trust.json, or "" if it has none.
	TrustDigest string `json:"trust_digest"`

	// Agreements counts those that have a bundle in the pack.
	Agreements int `json:"agreements"`
	Bundles    int `json:"bundles"`
	// Untrusted counts the agreements that are left out, since no snapshot of theirs is trusted.
	Untrusted int `json:"agreements_untrusted"`
	// Fallbacks counts the agreements that are there by an older snapshot than their newest.
	Fallbacks int `json:"fallbacks"`
	// Forks counts the forks and rollbacks, and Withheld their sides that are left out.
	Forks    int `json:"forks"`
	Withheld int `json:"sides_withheld"`

	// Mentions has the other principals whose id stands in a bundle's policy, terms,
	// parties or authority. Those are signed, so they cannot be cut.
	Mentions []string `json:"other_principals_mentioned"`
	// DamagedStamps counts those that had to be passed over.
	DamagedStamps int      `json:"damaged_stamps"`
	Snapshots     []Packed `json:"snapshots"`
}

// Packed is a snapshot that a pack holds, or would hold if it could.
type Packed struct {
	Origin      string    `json:"origin"`
	ServiceID   string    `json:"service_id"`
	AgreementID string    `json:"agreement_id"`
	SnapshotID  string    `json:"snapshot_id"`
	SnapshotAt  time.Time `json:"snapshot_at"`
	// Counts is true for the snapshot by which its agreement counts. Any other is
	// an earlier proof, or the side of a fork or a rollback.
	Counts bool `json:"counts"`
	// EarlierProof says that its stamp is the earliest to date one of the agreement's findings.
	EarlierProof bool           `json:"earlier_proof"`
	Doubts       metrics.Doubts `json:"doubts"`
	// LeftOut is "untrusted", "other_principal", or "" for one that is in the pack.
	LeftOut string `json:"left_out"`
	// Bundle, Stamp and Report are names within the pack, with slashes, or "".
	Bundle string `json:"bundle"`
	Stamp  string `json:"stamp"`
	Report string `json:"report"`
}

const (
	leftOutUntrusted      = "untrusted"
	leftOutOtherPrincipal = "other_principal"
)

// Pack writes the folder dir, to be handed to someone outside: one principal's
// newest trusted bundles with their stamps, the earliest stamped proof of each finding,
// both sides of any fork, a report for each, an index page, checksums, and roots cut down to what those bundles need.
//
// The folder appears only if the archive shows no damage, and every bundle gives
// the same result under roots and under the cut. With nil roots nothing is
// verified, and the pack has no reports and no trust file.
//
// The filter must name the principal, and the origin if it has agreements with several. Its dates take an agreement whole, if that
// was made or has a copy held in their range. Its Verdicts drop no agreement that is
// untrusted, has fallen back or is forked, since its verdict is then in doubt.
func (a *Archive) Pack(ctx context.Context, roots *trust.Roots, filter Filter, dir string, options PackOptions) (*Pack, error) {
	if filter.PrincipalID == "" {
		return nil, errors.New("archive: a pack needs a principal")
	}
	var p *packing
	err := files.WriteFolder(dir, func(folder *files.Folder) error {
		p = newPacking(ctx, filter, folder, roots, options)
		if err := a.inquire(ctx, roots, p.choose); err != nil {
			return err
		}
		for _, e := range p.entries {
			e.Doubts.StopsBefore = p.survey.horizon.passed(e.open)
		}
		if err := p.checkNotEmpty(a.backend.Name()); err != nil {
			return err
		}
		if err := p.checkOneOrigin(); err != nil {
			return err
		}
		return p.write()
	})
	if err != nil {
		return nil, err
	}
	return p.result(), nil
}

func (p *packing) checkNotEmpty(archive string) error {
	totals := p.result()
	switch {
	case len(p.entries) == 0:
		return fmt.Errorf("the archive %s has no such agreement of the principal %s; `archive summary` shows those that it has", archive, wire.Quote(p.principal))
	case totals.Bundles == 0:
		return fmt.Errorf("the trust file accepts no snapshot of the principal %s, whose agreements number %d; `archive check` says why", wire.Quote(p.principal), totals.Untrusted)
	}
	return nil
}

// checkOneOrigin keeps one publisher's agreements from going out in another's pack.
func (p *packing) checkOneOrigin() error {
	first := p.entries[0].Origin
	for _, e := range p.entries {
		if !address.Same(wire.Origin(e.Origin), wire.Origin(first)) {
			const message = "the principal %s has agreements with more than one publisher, such as %s and %s; " +
				"a pack is for one, so name it with --origin"
			return fmt.Errorf(message, wire.Quote(p.principal), first, e.Origin)
		}
	}
	return nil
}

func (p *packing) result() *Pack {
	pack := &Pack{PrincipalID: p.principal, Trust: Trusted, Forks: len(p.partings), Mentions: p.mentions, DamagedStamps: p.damagedStamps}
	if p.roots == nil {
		pack.Trust = TrustNotChecked
	}
	if digest := p.folder.digest(packTrustFile); digest != nil {
		pack.TrustDigest = digest.String()
	}
	for _, e := range p.entries {
		pack.Snapshots = append(pack.Snapshots, e.Packed)
		pack.count(e.Packed)
	}
	for _, parting := range p.partings {
		for _, side := range []*packEntry{parting.earlier, parting.later} {
			if side.LeftOut != "" {
				pack.Withheld++
			}
		}
	}
	return pack
}

func (pack *Pack) count(packed Packed) {
	switch {
	case packed.LeftOut != "" && packed.Counts:
		pack.Untrusted++
	case packed.LeftOut != "":
	case packed.Counts:
		pack.Bundles++
		pack.Agreements++
		pack.Fallbacks += min(packed.Doubts.Refused, 1)
	default:
		pack.Bundles++
	}
}
