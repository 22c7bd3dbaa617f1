// Package verifier is the one verifier, behind package verify, the export of a
// store and the check of an archive. It reads a bundle's members once, in order,
// and keeps only an index of them.
package verifier

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/claims"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/es256"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/kept"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/rules"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// MaxFaults is the most faults that one run names.
const MaxFaults = 100

// Source is verify.Source.
type Source interface {
	Next() (path string, size int64, err error)
	io.Reader
}

// Config is how to run.
type Config struct {
	Anchors         *rules.Anchors
	Profile         *wire.Profile // the one demanded, if any
	ReferenceCrypto bool
	Batch           *Batch   // nil for a run that shares nothing
	Stamps          [][]byte // evidence records, timestamp replies or tokens

	// Kept has the records that a client kept, or is nil.
	Kept *kept.Index

	// Unsigned replaces the manifest of a provider's own store. The source
	// then has none, and refs need not resolve.
	Unsigned *wire.Manifest
}

// NewConfig takes nil anchors to trust nothing, and "" to demand no profile.
func NewConfig(anchors *rules.Anchors, profile string) (Config, error) {
	config := Config{Anchors: cmp.Or(anchors, new(rules.Anchors))}
	if profile != "" {
		demanded, err := wire.Parse[wire.Profile](profile)
		if err != nil {
			return config, fmt.Errorf("the profile %w", err)
		}
		config.Profile = &demanded
	}
	return config, nil
}

// errStop ends a run that has named its faults.
var errStop = errors.New("the verifier stopped at a fault")

type run struct {
	Config
	facts      claims.Facts
	inventory  *inventory
	bundled    map[wire.Digest]bool // the authority files that the manifest lists
	signatures *es256.Checker
	uses       keyUses
	earlier    *State // never nil
	next       *State // for a later snapshot

	faults wire.Faults
	named  map[string]bool // messages of the faults that are named once only
}

func newRun(config Config) *run {
	if config.Batch == nil {
		config.Batch = new(Batch)
	}
	r := &run{
		Config: config, signatures: &config.Batch.signatures, earlier: new(State), named: map[string]bool{},
	}
	if config.ReferenceCrypto {
		r.signatures = &es256.Checker{Reference: true}
	}
	r.next = &State{head: head{}, segments: map[wire.Place]*checkedLines{}}
	r.facts = claims.Facts{Anchors: config.Anchors, Withdrawn: map[wire.ID]int{}}
	return r
}

// Run verifies one bundle. The error is a [wire.Faults] if the bundle is bad;
// any other error means that it could not be checked.
func Run(ctx context.Context, src Source, config Config) (*claims.Facts, error) {
	r := newRun(config)
	err := r.verify(ctx, src)
	if faults, ok := errors.AsType[wire.Faults](err); ok {
		r.add(faults)
		err = errStop
	}
	// A run that stopped short never passes, even if it has named no fault.
	if err != nil && (err != errStop || len(r.faults) == 0) {
		return nil, err
	}
	if len(r.faults) == 0 {
		r.finishState()
		facts := r.facts
		return &facts, nil
	}
	slices.SortStableFunc(r.faults, func(a, b wire.Fault) int {
		return cmp.Or(wire.PlaceOf(a.Member).Compare(wire.PlaceOf(b.Member)), cmp.Compare(a.Line, b.Line))
	})
	return nil, r.faults[:min(len(r.faults), MaxFaults)]
}

func (r *run) verify(ctx context.Context, src Source) error {
	manifest, err := r.readManifest(src)
	if err != nil {
		return err
	}
	r.inventory = newInventory(r.resume(src), r.facts.Manifest)
	r.checkStamps()
	if err := r.readHead(ctx); err != nil {
		return err
	}
	established, err := r.checkHead(manifest)
	if err != nil {
		return err
	}
	logs := r.newLogs(established)
	if err := logs.read(ctx); err != nil {
		return err
	}
	r.add(r.inventory.absent())
	if !established {
		return errStop
	}
	logs.finish()
	r.checkSigners()
	if r.Kept != nil && logs.whole() {
		return r.checkKept(ctx)
	}
	return nil
}

// add notes faults. One revoked or unlisted key would otherwise be named at
// every record that it signed.
func (r *run) add(faults wire.Faults) {
	for _, fault := range faults {
		switch fault.Code {
		case wire.RevokedKey, wire.UntrustedParty, wire.UntrustedAuthority:
			if r.named[fault.Message] {
				continue
			}
			r.named[fault.Message] = true
		}
		r.faults = append(r.faults, fault)
	}
}

func (r *run) addAt(member string, faults wire.Faults) { r.add(wire.At(member, 0, faults)) }

// addAtPosition notes faults of the line at a position in a whole log.
func (r *run) addAtPosition(log wire.Section, position int, faults wire.Faults) {
	if len(faults) > 0 {
		member, line := log.Locate(position)
		r.add(wire.At(member, line, faults))
	}
}

// stopIfFull ends a run that has as many faults as it can name.
func (r *run) stopIfFull() error {
	if len(r.faults) >= MaxFaults {
		return errStop
	}
	return nil
}

// authorize is the chain's verdict on a record in the bundle, which must also
// hold the revision that the record cites.
func (r *run) authorize(cited wire.Citation, kid wire.ID, scope rules.Scope) (rules.Authorization, wire.Faults) {
	if faults := r.checkBundled(cited.Authority); len(faults) > 0 {
		return rules.Authorization{}, faults
	}
	return r.facts.Chain.Authorize(cited, kid, scope)
}

func (r *run) checkBundled(authority wire.Digest) wire.Faults {
	if r.bundled[authority] {
		return nil
	}
	return wire.WithHint("ask the provider to store that authority revision and export again",
		wire.Faultf(wire.UntrustedAuthority, "it cites authority %s, which is not in the bundle", authority))
}

// checkNotAfterSnapshot requires that the snapshot holds nothing from its future.
func (r *run) checkNotAfterSnapshot(at wire.Time) wire.Faults {
	if snapshot := r.facts.Manifest.SnapshotAt; at > snapshot {
		return wire.Faultf(wire.BadChronology, "its time, %s, is after the snapshot's, %s", at, snapshot)
	}
	return nil
}
