// Package stamping writes the stamp files of verified bundles. It never replaces one.
package stamping

import (
	"context"
	"fmt"
	"time"

	"github.com/odexaevidence/odexa-evidence/internal/files"
	"github.com/odexaevidence/odexa-evidence/stamp"
	"github.com/odexaevidence/odexa-evidence/trust"
	"github.com/odexaevidence/odexa-evidence/verify"
)

// Bundle is a verified bundle, and the state of its stamp.
type Bundle struct {
	Path      string // of the stamp
	At        time.Time
	Authority string
	Written   bool // by [StampAll]
	// Err is why it has no trusted stamp.
	Err error

	manifest []byte // nil unless it needs a stamp
}

// Examine decides whether a bundle needs a stamp. The evidence was verified with any stamp at path.
func Examine(path string, evidence *verify.Evidence) Bundle {
	dating := evidence.Dating()
	b := Bundle{Path: path, At: dating.StampedAt, Authority: dating.StampedBy}
	if b.At.IsZero() && len(dating.Skipped) > 0 {
		b.Err = fmt.Errorf("its stamp %s is not trusted, and is never replaced: %s; "+
			"pin its authority, or move it away and keep it", path, dating.Skipped[0].Reason)
	} else if b.At.IsZero() {
		b.manifest = evidence.Manifest()
	}
	return b
}

// StampAll stamps the bundles that need it, with one request. It notes a failure on
// each of those, and returns only an interrupt.
func StampAll(ctx context.Context, authority stamp.Authority, roots *trust.Roots, bundles []*Bundle) error {
	var waiting []*Bundle
	var manifests [][]byte
	for _, b := range bundles {
		if b.manifest != nil {
			waiting, manifests = append(waiting, b), append(manifests, b.manifest)
		}
	}
	if len(waiting) == 0 {
		return nil
	}
	batch, failure := stamp.Manifests(ctx, authority, roots, manifests)
	for i, b := range waiting {
		if err := ctx.Err(); err != nil {
			return err
		}
		b.Err = failure
		if failure == nil {
			b.Err = b.save(batch, i)
		}
	}
	return nil
}

func (b *Bundle) save(batch *stamp.Batch, index int) error {
	record, err := batch.Record(index)
	if err != nil {
		return err
	}
	if err := files.WriteBytes(b.Path, files.Mode{}, record); err != nil {
		return err
	}
	b.At, b.Authority, b.Written = batch.At, batch.Authority, true
	return nil
}
