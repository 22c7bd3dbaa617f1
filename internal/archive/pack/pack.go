// Package pack writes one company's evidence to a folder, to be handed to someone outside.
package pack

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/odexaevidence/odexa-evidence/archive/types"
	"github.com/odexaevidence/odexa-evidence/internal/answer"
	"github.com/odexaevidence/odexa-evidence/internal/archive/query"
	"github.com/odexaevidence/odexa-evidence/internal/archive/storage"
	"github.com/odexaevidence/odexa-evidence/internal/authority/address"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/files"
	"github.com/odexaevidence/odexa-evidence/internal/report/packindex"
	"github.com/odexaevidence/odexa-evidence/metrics"
	"github.com/odexaevidence/odexa-evidence/trust"
	"github.com/odexaevidence/odexa-evidence/verify"
)

// Pack says what a pack holds, and what it leaves out.
type Pack struct {
	PrincipalID string `json:"principal_id"`
	// Trust is "trusted", or "not_checked" for a pack made without a trust file.
	Trust types.Trust `json:"trust"`
	// TrustDigest is that of the pack's trust.json, or "" if it has none.
	TrustDigest string `json:"trust_digest"`
	// SumsDigest is that of its SHA256SUMS.
	SumsDigest string `json:"sums_digest"`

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
	// Discarded is as in [types.Coverage].
	Discarded int `json:"agreements_discarded,omitzero"`

	// Mentions has the other principals whose id is in a bundle's policy, terms,
	// parties or authority. Those are signed, so they cannot be cut.
	Mentions  []string   `json:"other_principals_mentioned"`
	Snapshots []Snapshot `json:"snapshots"`
}

// Snapshot is one that a pack holds, or would hold if it could.
type Snapshot struct {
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

// Options says what to pack.
type Options struct {
	// Roots may be nil. Nothing is verified then, and the pack has no reports and no trust file.
	Roots *trust.Roots
	// Filter must name the principal, and the origin if that has agreements with several.
	// Its dates take an agreement whole, if that was made or has a copy held in their range.
	// Its Verdicts drop no agreement whose verdict is in doubt.
	Filter types.Filter
	// Decisions matter for their discards alone.
	Decisions []types.Decision
	// Version is the release that the pages say made them.
	Version string
}

// packing is the making of one pack.
type packing struct {
	ctx     context.Context
	options Options
	query   *query.Query
	folder  *files.Folder

	entries     []*entry
	byID        map[string]*entry
	divergences []divergence
	mentions    []string
	// unarrived has the doubts that come of agreements which may never have reached the archive.
	unarrived   []answer.Doubt
	discarded   int
	trustDigest *wire.Digest
	sumsDigest  string
}

// entry is a snapshot, with what the index page needs of it.
type entry struct {
	Snapshot
	link        storage.Link
	resourceURL string
	refusal     verify.Code // why it is not trusted
	open        query.OpenDeadline
	stampDigest *wire.Digest
	// judged is the digest of its results under the whole trust file.
	judged wire.Digest
	answer packindex.Answer
}

// divergence is a fork or a rollback.
type divergence struct {
	relation       verify.Relation
	earlier, later *entry
}

// Write writes the folder dir: the principal's newest trusted bundles with their stamps, the
// earliest stamped proof of each finding, both sides of any fork, a report for each, an index
// page, checksums, and the trust file cut down to what those bundles need.
//
// The folder appears only if the archive shows no damage, and every bundle gives the same
// result under the trust file and under the cut.
func Write(ctx context.Context, archive storage.Backend, dir string, options Options) (*Pack, error) {
	if options.Filter.PrincipalID == "" {
		return nil, errors.New("a pack needs a principal")
	}
	p := &packing{ctx: ctx, options: options, byID: map[string]*entry{}}
	p.query = query.Start(ctx, archive, options.Roots, options.Decisions...)
	err := files.WriteFolder(dir, func(folder *files.Folder) error {
		p.folder = folder
		if err := p.choose(); err != nil {
			return err
		}
		if err := p.checkChoice(archive.Name()); err != nil {
			return err
		}
		return p.write()
	})
	if err != nil {
		return nil, err
	}
	return p.result(), nil
}

// checkChoice refuses a pack with no bundle, or with the agreements of two publishers.
func (p *packing) checkChoice(archive string) error {
	principal := wire.Quote(p.options.Filter.PrincipalID)
	if len(p.entries) == 0 {
		const message = "the archive %s has no such agreement of the principal %s; " +
			"`archive summary` shows those that it has"
		return fmt.Errorf(message, archive, principal)
	}
	if totals := p.result(); totals.Bundles == 0 {
		const message = "the trust file accepts no snapshot of the principal %s, whose agreements number %d; " +
			"`archive check` says why"
		return fmt.Errorf(message, principal, totals.Untrusted)
	}
	first := p.entries[0].Origin
	for _, e := range p.entries {
		if !address.Same(wire.Origin(e.Origin), wire.Origin(first)) {
			const message = "the principal %s has agreements with more than one publisher, such as %s and %s; " +
				"a pack is for one, so name it with --origin"
			return fmt.Errorf(message, principal, first, e.Origin)
		}
	}
	return nil
}

func (p *packing) result() *Pack {
	pack := &Pack{
		PrincipalID: p.options.Filter.PrincipalID, Trust: types.Trusted, Forks: len(p.divergences), Mentions: p.mentions,
		Discarded: p.discarded,
	}
	if p.options.Roots == nil {
		pack.Trust = types.TrustNotChecked
	}
	if p.trustDigest != nil {
		pack.TrustDigest = p.trustDigest.String()
	}
	pack.SumsDigest = p.sumsDigest
	for _, e := range p.entries {
		pack.add(e.Snapshot)
	}
	for _, d := range p.divergences {
		for _, side := range []*entry{d.earlier, d.later} {
			if side.LeftOut != "" {
				pack.Withheld++
			}
		}
	}
	return pack
}

func (pack *Pack) add(s Snapshot) {
	pack.Snapshots = append(pack.Snapshots, s)
	switch {
	case s.LeftOut != "" && s.Counts:
		pack.Untrusted++
	case s.LeftOut != "":
	case s.Counts:
		pack.Bundles++
		pack.Agreements++
		pack.Fallbacks += min(s.Doubts.Refused, 1)
	default:
		pack.Bundles++
	}
}
