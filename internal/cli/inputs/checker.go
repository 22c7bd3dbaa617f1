// Package inputs opens and verifies the bundles and archives that commands name.
package inputs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/odexaevidence/odexa-evidence/archive/types"
	"github.com/odexaevidence/odexa-evidence/internal/cli/cmdutil"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/container"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/shipment"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/files"
	"github.com/odexaevidence/odexa-evidence/internal/parallel"
	"github.com/odexaevidence/odexa-evidence/internal/report"
	"github.com/odexaevidence/odexa-evidence/metrics"
	"github.com/odexaevidence/odexa-evidence/trust"
	"github.com/odexaevidence/odexa-evidence/verify"
)

func ProfileFlag() cli.Flag {
	return cmdutil.TextFlag("profile", "refuse any `PROFILE` but this one, such as storage-free")
}

func KeptFlag() cli.Flag {
	return cmdutil.PathListFlag("kept",
		"a `FILE` of the records that the client was sent, which may repeat; one left out of the bundle is a fault")
}

func ReferenceFlag() cli.Flag {
	return cmdutil.SwitchFlag("reference-crypto",
		"check every signature with Go's standard library alone (slower on large bundles)")
}

// CheckFlags makes a mistyped value a usage error, for a command that would
// carry on after [NewChecker] fails.
func CheckFlags(c *cmdutil.Call) error {
	if _, err := c.Period("stamped-within"); err != nil {
		return err
	}
	return CheckProfileFlag(c)
}

// CheckProfileFlag makes a mistyped profile a usage error before any work.
func CheckProfileFlag(c *cmdutil.Call) error {
	if !c.IsSet("profile") {
		return nil
	}
	_, err := cmdutil.ValueOf[wire.Profile](c, "profile")
	return err
}

// Checker verifies the bundles of one run, as its flags say. It is safe for
// concurrent use.
type Checker struct {
	*cmdutil.Call
	Trusted *trust.Roots
	// Options is what all the bundles share.
	Options verify.Options

	stampedWithin time.Duration
	turns         parallel.Turns
	zipped        map[string]*zippedBundle // by the operand's name
	// sniffed has the streams whose first entry has been looked at, by name.
	sniffed map[string]*sniffed
}

// NewChecker reads the trust file, and each --kept and --stamp, once. It warns
// if the operands have stamps that will not be read.
func NewChecker(c *cmdutil.Call, operands ...Operand) (*Checker, error) {
	return newChecker(c, operands, nil, c.Roots)
}

func newChecker(
	c *cmdutil.Call, operands []Operand, zipped map[string]*zippedBundle, roots func() (*trust.Roots, error),
) (*Checker, error) {
	if err := CheckProfileFlag(c); err != nil {
		return nil, err
	}
	k := &Checker{Call: c, zipped: zipped, sniffed: map[string]*sniffed{}}
	k.Options = verify.Options{
		Profile: c.String("profile"), ReferenceCrypto: c.Bool("reference-crypto"), Batch: verify.NewBatch(),
	}
	var err error
	if k.stampedWithin, err = c.Period("stamped-within"); err != nil {
		return nil, err
	}
	if k.Trusted, err = roots(); err != nil {
		return nil, err
	}
	if err = k.readNamedStamps(); err != nil {
		return nil, err
	}
	if k.Options.KeptRecords, err = ReadKept(c); err != nil {
		return nil, err
	}
	k.warnOfStamps(operands)
	return k, nil
}

// ReadKept returns nil without --kept.
func ReadKept(c *cmdutil.Call) (*verify.KeptRecords, error) {
	paths := c.Paths("kept")
	if len(paths) == 0 {
		return nil, nil
	}
	records := new(verify.KeptRecords)
	add := func(path string) error {
		file, err := files.Open(path)
		if err != nil {
			return fmt.Errorf("cannot read the kept records: %w", err)
		}
		defer file.Close()
		return records.Add(c.Ctx(), path, file)
	}
	for _, path := range paths {
		if err := c.UnlessInterrupted(func() error { return add(path) }); err != nil {
			return nil, err
		}
	}
	c.WarnLines("warning: ", records.Warnings())
	return records, nil
}

// OptionsFor returns the options for the bundle of this name, with its stamps.
func (k *Checker) OptionsFor(name string) (options verify.Options, err error) {
	options = k.Options
	switch zipped := k.zipped[name]; {
	case options.Stamps != nil:
	case zipped != nil:
		options.Stamps, err = zipped.readStamp(k.Trusted)
	default:
		options.Stamps, err = k.stampBeside(name)
	}
	return options, err
}

// Incoming prepares the import of an operand.
func (k *Checker) Incoming(operand Operand) types.Incoming {
	open := func() (verify.Source, *verify.Stamps, error) {
		if operand.Err != nil {
			return nil, nil, operand.Err
		}
		if operand.InBucket() {
			src, stamps, err := operand.Incoming(k.Ctx(), k.Trusted.HasTimestampAuthority()).Open()
			return src, cmp.Or(k.Options.Stamps, stamps), err
		}
		options, err := k.OptionsFor(operand.Name)
		if err != nil {
			return nil, nil, err
		}
		src, err := k.Open(operand.Name)
		return src, options.Stamps, err
	}
	return types.Incoming{Open: open, Size: operand.Size()}
}

// Open opens a bundle or a shipment, which the caller closes.
func (k *Checker) Open(name string) (container.Source, error) {
	if stream := k.sniffed[name]; stream != nil {
		return stream, nil
	}
	zipped := k.zipped[name]
	if zipped == nil {
		src, err := OpenBundle(k.Call, name)
		if err != nil {
			return nil, err
		}
		return src, nil
	}
	file, err := zipped.Open()
	if err != nil {
		return nil, err
	}
	return container.NewClosingReader(file), nil
}

// Check verifies the bundle of this name with [Checker.OptionsFor].
func (k *Checker) Check(ctx context.Context, name string) (*verify.Evidence, error) {
	options, err := k.OptionsFor(name)
	if err != nil {
		return nil, err
	}
	return k.Verify(ctx, name, options)
}

// CheckPrevious verifies a bundle that is only there to be compared with. The
// flags do not speak of it, but it may need its own stamp to be accepted.
func (k *Checker) CheckPrevious(name string) (*verify.Evidence, error) {
	stamps, err := k.stampBeside(name)
	if err != nil {
		return nil, err
	}
	return k.Verify(k.Ctx(), name,
		verify.Options{ReferenceCrypto: k.Options.ReferenceCrypto, Batch: k.Options.Batch, Stamps: stamps})
}

// Verify opens and verifies one bundle.
func (k *Checker) Verify(ctx context.Context, name string, options verify.Options) (*verify.Evidence, error) {
	if shipment.IsName(name) {
		return nil, errors.New("it is a shipment, and this takes a bundle; `import` it, and then use --archive " +
			"or `archive stamp`, or `export` a snapshot")
	}
	src, err := k.Open(name)
	if err != nil {
		return nil, err
	}
	defer src.Close()
	take, done := k.turns.Start()
	defer done()
	return verify.Bundle(ctx, pacedSource{src, take}, k.Trusted, options)
}

// pacedSource gives the size of each member to [parallel.Turns], since a small file can hold much.
type pacedSource struct {
	verify.Source
	take func(bytes int64)
}

func (p pacedSource) Next() (path string, size int64, err error) {
	path, size, err = p.Source.Next()
	p.take(size)
	return path, size, err
}

// Verdict describes a bundle that passed, and flags it if it fails --stamped-within.
func (k *Checker) Verdict(name string, evidence *verify.Evidence, figures *metrics.Figures) report.Verdict {
	verdict := report.ValidVerdict(name, evidence, figures)
	verdict.Flags = k.lateStamp(evidence)
	return verdict
}
