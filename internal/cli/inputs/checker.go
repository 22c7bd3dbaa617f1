// Package inputs opens and verifies the bundles and archives that commands name.
package inputs

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"

	"github.com/urfave/cli/v2"

	"github.com/odexaevidence/odexa-evidence/internal/cli/frame"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/trust"
	"github.com/odexaevidence/odexa-evidence/verify"
)

func ProfileFlag() cli.Flag {
	return frame.TextFlag("profile", "refuse any `PROFILE` but this one, such as storage-free")
}

func KeptFlag() cli.Flag {
	return frame.TextFlag("kept", "a `FILE` of the records that the client was sent; one left out of the bundle is a fault")
}

func ReferenceFlag() cli.Flag {
	return frame.SwitchFlag("reference-crypto", "check every signature with Go's standard library alone (slower on large bundles)")
}

// CheckProfileFlag makes a mistyped profile a usage error before any work.
func CheckProfileFlag(c *frame.Call) (err error) {
	if c.IsSet("profile") {
		_, err = frame.ValueOf[wire.Profile](c, "profile")
	}
	return err
}

// Checker verifies bundles as the flags --trust, --profile, --kept and
// --reference-crypto say. It is safe for concurrent use.
type Checker struct {
	*frame.Call
	Trusted *trust.Roots
	Options verify.Options
	kept    func() io.Reader
	Close   func() error
	turns   turns
}

func NewChecker(c *frame.Call) (k *Checker, err error) {
	k = &Checker{Call: c, Options: verify.Options{Profile: c.String("profile"), ReferenceCrypto: c.Bool("reference-crypto")}, Close: func() error { return nil }}
	if err := CheckProfileFlag(c); err != nil {
		return nil, err
	}
	if k.Trusted, err = c.Roots(); err != nil || !c.IsSet("kept") {
		return k, err
	}
	file, err := os.Open(c.String("kept"))
	if err != nil {
		return nil, fmt.Errorf("cannot read the kept records: %w", err)
	}
	k.Close = file.Close
	// Each bundle reads the records afresh, which a pipe does not allow.
	if info, err := file.Stat(); err == nil && info.Mode().IsRegular() {
		k.kept = func() io.Reader { return io.NewSectionReader(file, 0, info.Size()) }
		return k, nil
	}
	data, err := io.ReadAll(file)
	if err != nil {
		file.Close()
		return nil, fmt.Errorf("cannot read the kept records: %w", err)
	}
	k.kept = func() io.Reader { return bytes.NewReader(data) }
	return k, nil
}

// VerifyOptions returns the options for one bundle.
func (k *Checker) VerifyOptions() verify.Options {
	options := k.Options
	if k.kept != nil {
		options.Kept = k.kept()
	}
	return options
}

// OptionsFor returns the options for the bundle of this name.
func (k *Checker) OptionsFor(name string) (verify.Options, error) { return k.VerifyOptions(), nil }

// Verify opens and verifies one bundle.
func (k *Checker) Verify(ctx context.Context, name string, options verify.Options) (*verify.Evidence, error) {
	src, err := OpenBundle(k.Call, name)
	if err != nil {
		return nil, err
	}
	defer src.Close()
	paced := k.turns.pace(src)
	defer paced.done()
	return verify.Bundle(ctx, paced, k.Trusted, options)
}
