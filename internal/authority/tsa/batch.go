package tsa

import (
	"fmt"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/rules"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/stamp"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// Batch is one token over the manifests of some snapshots.
type Batch struct {
	stamp.Result
	Tree  *stamp.Tree
	Token []byte
}

// CheckDate refuses the token for a snapshot that is dated after it. Kept, it would be the
// earliest stamp for good, and fail a sound snapshot.
func (b Batch) CheckDate(snapshotAt wire.Time) error {
	if len(rules.CheckStampTime(&b.At, snapshotAt)) == 0 {
		return nil
	}
	const message = "the authority's time, %s, is before a snapshot's, %s, so one of the two clocks is wrong"
	return fmt.Errorf(message, b.At, snapshotAt)
}
