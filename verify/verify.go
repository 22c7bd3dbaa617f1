// Package verify decides whether an evidence bundle is whole and signed by keys
// that the caller trusts. Start with [Bundle]. Success shows who signed the
// records and that they are unchanged; it does not show that they are true.
package verify

import (
	"cmp"
	"context"
	"errors"
	"io"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/kept"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/sealed"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/verifier"
	"github.com/odexaevidence/odexa-evidence/trust"
)

// Source yields a bundle's files in order, manifest first, in the manner of a
// tar reader. bundle.Open returns one.
type Source interface {
	// Next moves to the next file, and returns io.EOF after the last.
	Next() (path string, size int64, err error)
	// Read reads the current file.
	io.Reader
}

// Options adds to what [Bundle] checks. The zero value is ready.
type Options struct {
	// Profile demands one profile by its short name, such as "storage-free".
	Profile string
	// Kept holds the records that a client was sent, one a line: a bare JWS, or
	// an acknowledgement with intake_jws. One that the bundle should hold and
	// does not is a fault.
	Kept io.Reader
	// KeptRecords replaces Kept, for records that many bundles are compared with.
	KeptRecords *KeptRecords
	// Stamps holds timestamps over the bundle. A bad one is a fault, and a sound
	// one from an authority that is not pinned is skipped: see [Evidence.Dating].
	// The commands read none unless [trust.Roots.HasTimestampAuthority].
	Stamps *Stamps
	// Batch lets the call share work with others that are given the same one.
	Batch *Batch
	// ReferenceCrypto checks every signature with the standard library, which
	// on a large bundle is slower.
	ReferenceCrypto bool
}

// Bundle reads src once and verifies it against roots, without the network or
// the clock. If the bundle is bad, the error is a [Faults]; any other error
// means that it could not be checked.
func Bundle(ctx context.Context, src Source, roots *trust.Roots, options Options) (*Evidence, error) {
	if roots == nil {
		return nil, errNoRoots
	}
	config, err := options.config(ctx, roots)
	if err != nil {
		return nil, err
	}
	return run(ctx, src, config)
}

var errNoRoots = errors.New("verify: no trust roots were given")

func run(ctx context.Context, src Source, config verifier.Config) (*Evidence, error) {
	found, err := verifier.Run(ctx, src, config)
	if err != nil {
		return nil, err
	}
	evidence := new(Evidence)
	sealed.Fill(evidence, found)
	return evidence, nil
}

func (o Options) config(ctx context.Context, roots *trust.Roots) (verifier.Config, error) {
	config, err := verifier.NewConfig(sealed.Open(roots), o.Profile)
	config.ReferenceCrypto = o.ReferenceCrypto
	switch {
	case o.Kept != nil && o.KeptRecords != nil:
		return config, errors.New("verify: give either Kept or KeptRecords")
	case o.Kept != nil:
		config.Kept = new(kept.Index)
		config.Kept.Add(ctx, "", o.Kept) // the index keeps any error, so that it hides no fault
	case o.KeptRecords != nil:
		config.Kept = cmp.Or(sealed.Open(o.KeptRecords), new(kept.Index))
	}
	if o.Stamps != nil && sealed.Open(o.Stamps) != nil {
		config.Stamps = *sealed.Open(o.Stamps)
	}
	if o.Batch != nil {
		config.Batch = sealed.Open(o.Batch)
	}
	return config, err
}
