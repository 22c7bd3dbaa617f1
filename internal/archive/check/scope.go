package check

import (
	"math/bits"

	"github.com/odexaevidence/odexa-evidence/internal/archive/history"
	"github.com/odexaevidence/odexa-evidence/internal/archive/storage"
)

// This file decides how much a check with Since or Part covers.

// findSince looks up the head of Since. If that is not in the chain, the check is a whole one.
func (k *Checker) findSince() error {
	if k.options.Since == "" {
		return nil
	}
	at, found, err := history.FindHead(k.Rows, k.Ledger, k.heads[len(k.heads)-1])
	if found && at.Number > 0 && k.options.Parts != 1 {
		k.since = &at
	}
	return err
}

// hasFirstPart reports whether this check covers what belongs to no agreement.
func (k *Checker) hasFirstPart() bool { return !k.report.Partial || k.options.Part == 1 }

// isOnlyRecent reports whether this check covers the imports after a head, and no part.
func (k *Checker) isOnlyRecent() bool { return k.since != nil && k.options.Parts == 0 }

// hasWholly reports whether all of a set's snapshots are to be verified.
func (k *Checker) hasWholly(related *history.Related) bool {
	if !k.report.Partial {
		return true
	}
	return k.options.Parts > 0 && partOf(related.Rows[0].AgreementHash, k.options.Parts) == k.options.Part
}

// partOf gives each part a range of hashes, which a bucket keeps side by side.
func partOf(agreementHash int64, parts int) int {
	share, _ := bits.Mul64(uint64(agreementHash)<<1, uint64(parts))
	return int(share) + 1
}

// isRecent reports whether an import came after the head of Since, or has lost a row.
func (k *Checker) isRecent(link storage.Link) bool {
	return k.since != nil && (link.Number > k.since.Number || k.entryFaults[link.Snapshot] != nil)
}

// prefetch has a bucket download at once the history of the agreements to be verified.
func (k *Checker) prefetch(all []*history.Related) error {
	remote, ok := k.traced.Reader.(storage.Remote)
	if !ok {
		return nil
	}
	wanted := map[int64]bool{}
	for _, related := range all {
		for _, row := range related.Rows {
			if _, recent := k.recent[row.ID]; recent || k.hasWholly(related) {
				wanted[row.AgreementHash] = true
			}
		}
	}
	return remote.Prefetch(func(agreementHash int64) bool { return wanted[agreementHash] || !k.report.Partial })
}
