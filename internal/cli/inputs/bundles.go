// Package inputs opens and verifies the bundles and archives that commands name.
package inputs

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/odexaevidence/odexa-evidence/bundle"
	"github.com/odexaevidence/odexa-evidence/internal/cli/frame"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/container"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/verifier"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/parallel"
	"github.com/odexaevidence/odexa-evidence/internal/report"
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

func (k *Checker) Verify(ctx context.Context, name string, options verify.Options) (*verify.Evidence, error) {
	src, err := OpenBundle(k.Call, name)
	if err != nil {
		return nil, err
	}
	defer src.Close()
	return verify.Bundle(ctx, src, k.Trusted, options)
}

// OpenBundle opens one BUNDLE: a file, an extracted folder or standard input.
func OpenBundle(c *frame.Call, name string) (*bundle.Reader, error) {
	if name == frame.StdinName {
		return bundle.NewReader(c.Interruptible(func() (io.ReadCloser, error) { return io.NopCloser(c.Stdin), nil })), nil
	}
	if isCollection(name) {
		return nil, fmt.Errorf("the folder has no %s, so it is not an extracted bundle", wire.ManifestPath)
	}
	src, err := bundle.Open(name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, errors.New("there is no such file or folder; check the name")
	}
	return src, err
}

func isCollection(name string) bool {
	info, err := os.Stat(name)
	return name != frame.StdinName && err == nil && info.IsDir() && !container.IsFolder(name)
}

// Operand is one bundle to try, or the reason why an argument gave none.
type Operand struct {
	Name string
	Err  error
}

// BundleOperands expands BUNDLE...: a folder without a manifest means its bundles.
func BundleOperands(c *frame.Call) ([]Operand, error) {
	args := c.Args().Slice()
	if all := append(slices.Clone(args), c.String("previous")); len(slices.DeleteFunc(all, func(a string) bool { return a != frame.StdinName })) > 1 {
		return nil, c.UsageError("standard input can be read only once")
	}
	var operands []Operand
	for _, arg := range args {
		if !isCollection(arg) {
			operands = append(operands, Operand{Name: arg})
			continue
		}
		entries, err := os.ReadDir(arg)
		before := len(operands)
		for _, entry := range entries {
			// macOS leaves a ._ file beside each file that it copies to other systems.
			if strings.HasSuffix(entry.Name(), bundle.Extension) && !strings.HasPrefix(entry.Name(), "._") {
				operands = append(operands, Operand{Name: filepath.Join(arg, entry.Name())})
			}
		}
		if err == nil && len(operands) == before {
			err = fmt.Errorf("the folder has no %s and no *%s file, so nothing was checked", wire.ManifestPath, bundle.Extension)
		}
		if err != nil {
			operands = append(operands, Operand{arg, err})
		}
	}
	return operands, nil
}

// EachBundle calls check for every operand, and prints the verdicts in order.
// Small bundles run side by side. A large one fills the cores by itself, and
// runs alone so that memory stays that of one.
func EachBundle(c *frame.Call, operands []Operand, check func(ctx context.Context, name string) (report.Verdict, error)) (verdicts []report.Verdict, err error) {
	err = parallel.Ordered(c.Ctx(), sideBySide, func(ctx context.Context, queue *parallel.Queue) error {
		for _, next := range operands {
			var cost int64
			if len(operands) > 1 {
				cost = unpackedSize(next.Name)
			}
			err := queue.Go(cost, func() func() error {
				verdict, err := report.Verdict{}, next.Err
				if err == nil {
					verdict, err = check(ctx, next.Name)
				}
				return func() error {
					if errors.Is(err, context.Canceled) {
						return err
					}
					verdicts = append(verdicts, PrintVerdict(c, next.Name, verdict, err))
					return c.Stdout.Err
				}
			})
			if err != nil {
				return err
			}
		}
		return nil
	})
	return verdicts, err
}

// sideBySide bounds the unpacked bytes of the bundles that are checked at once.
const sideBySide = 64 << 20

// unpackedSize is what a bundle's manifest lists, since a small file can hold
// much. A stream cannot be looked at twice, and counts as large.
func unpackedSize(name string) (size int64) {
	info, err := os.Stat(name)
	if err != nil || name == frame.StdinName || !info.Mode().IsRegular() && !container.IsFolder(name) {
		return sideBySide
	}
	src, err := bundle.Open(name)
	if err != nil {
		return sideBySide
	}
	defer src.Close()
	manifest, err := verifier.ReadManifest(src)
	if err != nil {
		return sideBySide
	}
	for _, listed := range manifest.Body.Members {
		size = min(size+int64(listed.Bytes), sideBySide)
	}
	return size
}

// PrintVerdict completes a verdict with err, prints it and raises the exit code.
func PrintVerdict(c *frame.Call, name string, verdict report.Verdict, err error) report.Verdict {
	outcome := c.Judge(err)
	verdict.Bundle, verdict.Faults, verdict.Error = name, outcome.Faults, outcome.Error
	if len(verdict.Flags) > 0 {
		c.Raise(frame.ExitFlagged)
	}
	c.Result(verdict, verdict.WriteText)
	switch {
	case err != nil && verdict.Error != nil:
		c.Warn("%s: %v", name, err)
	case verdict.Valid && wire.InFuture(*verdict.SnapshotAt):
		c.Warn("warning: %s: the snapshot is dated %s, which by this machine's clock is in the future", name, verdict.SnapshotAt.Format(time.RFC3339))
	}
	if verdict.Kept != nil && verdict.Kept.Checked == 0 {
		c.Warn("warning: %s: no kept record could be held against this bundle, so they show nothing about it", name)
	}
	return verdict
}

// FailEach ends a run in which no bundle can be checked. With --json each still
// gets its object.
func FailEach(c *frame.Call, operands []Operand, err error) error {
	if !c.JSON {
		return err
	}
	c.Warn("%v", err)
	for _, next := range operands {
		c.Result(report.Verdict{Bundle: next.Name, Error: c.Judge(err).Error}, nil)
	}
	return nil
}
