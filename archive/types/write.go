package types

import (
	"time"

	"github.com/odexaevidence/odexa-evidence/metrics"
	"github.com/odexaevidence/odexa-evidence/trust"
	"github.com/odexaevidence/odexa-evidence/verify"
)

// ImportOptions adds to what an import does. The zero value is ready.
type ImportOptions struct {
	// Verify is how to verify. Each bundle brings its own stamps.
	Verify verify.Options
	// Known and Decisions are as in [CheckOptions].
	Known     []string
	Decisions []Decision
	// Repair searches the whole archive for damaged rows to set aside. An import
	// does that by itself when it meets damage.
	Repair bool
}

// Incoming is one bundle or shipment to import.
type Incoming struct {
	// Open returns the bundle, and any stamps over it. A source that is an
	// [io.Closer] is closed once it is read.
	Open func() (verify.Source, *verify.Stamps, error)
	// Size is that of the bundle's file. Small bundles are verified side by side,
	// and a large one, or one of size 0, alone.
	Size int64
}

// Imported is the result of one bundle's import. Its JSON is what the import did to the archive.
type Imported struct {
	// Discarded says that a [Discard] had the snapshot skipped. It was not verified, and all else is zero.
	Discarded bool `json:"discarded,omitzero"`

	Evidence *verify.Evidence `json:"-"`
	Figures  *metrics.Figures `json:"-"` // as of the snapshot
	// Undecided counts the figures' problems, but for those that a decision closes.
	Undecided metrics.Counts `json:"-"`

	Created  bool `json:"-"`     // the archive did not exist
	Upgraded bool `json:"-"`     // the archive was in an earlier format
	Added    bool `json:"added"` // the snapshot was not in it
	// Repaired says that something damaged or outdated was replaced or set aside. More may remain.
	Repaired bool `json:"repaired"`

	// Compared counts the other snapshots of the agreement or its offer.
	// Divergences has those that this one forks from or rolls back, or the
	// reverse, oldest first. Uncompared counts those too damaged to compare.
	Compared    int          `json:"-"`
	Uncompared  int          `json:"uncompared"`
	Divergences []Divergence `json:"-"`

	Stamps int `json:"stamps"` // those that the archive did not have
}

// ExportOptions adds to what an export does. The zero value is ready.
type ExportOptions struct {
	// Roots, if set, puts the stamps that it trusts first.
	Roots *trust.Roots
	// Replaces names a bundle file that the export is to overwrite. If the stamp beside
	// it is of the same bundle and no worse than the archive's, the result has that one.
	// An earlier stamp of the snapshot that cannot go with the export is an error.
	Replaces string
}

// Exported is the result of an export.
type Exported struct {
	SnapshotID string
	// Stamp belongs beside the bundle, as NAME.ers. It is nil if there is none.
	Stamp     []byte
	StampedAt time.Time
	// StampTrusted says that the given trust file pins the stamp's authority.
	StampTrusted bool
	// Renewals are those in Stamp that it accepts.
	Renewals []verify.Renewal
	// StampInPlace says that Stamp is the file that already lies beside Replaces.
	StampInPlace bool
}

// Stamped is the result of stamping an archive.
type Stamped struct {
	Stamped int // snapshots, by this call
	Already int // those that had a trusted stamp
	Left    int // those beyond the limit of one call
	// Discarded counts those that are not there to be stamped.
	Discarded int
	// At and Authority are zero if there was nothing to stamp.
	At        time.Time
	Authority string
	Upgraded  bool // the archive was in an earlier format
}

// Renewed is the result of renewing an archive's stamps. A chain is a token with its renewals so far.
type Renewed struct {
	Chains int // renewed by this call
	// Left counts the chains that cannot be renewed, and Reason reads on from "the stamp " for the first of them.
	Left   int
	Reason string
	// At and Authority are zero if there was nothing to renew.
	At        time.Time
	Authority string
	Upgraded  bool // the archive was in an earlier format
}
