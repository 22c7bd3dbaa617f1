package verify

import (
	"context"
	"io"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/kept"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/sealed"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/verifier"
)

//lint:ignore U1000 reached through sealed.Open
type sharedWork = sealed.Box[verifier.Batch]

// Batch holds the work that many bundles share: their origin's authority, the
// tables of keys that sign often, and the tokens of their stamps. It changes no
// verdict, takes at most about 100 MiB, and is safe for concurrent use.
type Batch struct {
	//lint:ignore U1000 reached through sealed.Open
	sharedWork
}

// NewBatch returns an empty batch. Make one for a whole run.
func NewBatch() *Batch {
	batch := new(Batch)
	sealed.Fill(batch, verifier.NewBatch())
	return batch
}

//lint:ignore U1000 reached through sealed.Open
type keptIndex = sealed.Box[kept.Index]

// KeptRecords holds the records that clients were sent, of any number of
// agreements, at about 200 bytes each. The zero value holds none. After the last
// Add it is safe for concurrent use.
type KeptRecords struct {
	//lint:ignore U1000 reached through sealed.Open
	keptIndex
}

// Add reads a file in the form of [Options.Kept], of at most 2 GiB and
// 20,000,000 lines. Messages call it by name. A line that holds no record is an
// error of each [Bundle] that has no fault, so that it hides none.
func (k *KeptRecords) Add(ctx context.Context, name string, r io.Reader) error {
	if sealed.Open(k) == nil {
		sealed.Fill(k, new(kept.Index))
	}
	return sealed.Open(k).Add(ctx, name, r)
}

// Warnings names each empty file that was added beside others, since it can show no omission.
func (k *KeptRecords) Warnings() []string {
	if index := sealed.Open(k); index != nil {
		return index.Warnings()
	}
	return nil
}
