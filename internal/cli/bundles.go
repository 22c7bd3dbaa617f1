package cli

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
	"github.com/odexaevidence/odexa-evidence/internal/evidence/container"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/verifier"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/parallel"
	"github.com/odexaevidence/odexa-evidence/internal/report"
	"github.com/odexaevidence/odexa-evidence/trust"
	"github.com/odexaevidence/odexa-evidence/verify"
)

const stdinName = "-"

func profileFlag() cli.Flag {
	return textFlag("profile", "refuse any `PROFILE` but this one, such as storage-free")
}

func keptFlag() cli.Flag {
	return textFlag("kept", "a `FILE` of the records that the client was sent; one left out of the bundle is a fault")
}

func referenceFlag() cli.Flag {
	return switchFlag("reference-crypto", "check every signature with Go's standard library alone (slower on large bundles)")
}

// checkProfileFlag makes a mistyped profile a usage error before any work.
func (c *call) checkProfileFlag() (err error) {
	if c.IsSet("profile") {
		_, err = valueOf[wire.Profile](c, "profile")
	}
	return err
}

// checker verifies bundles as the flags --trust, --profile, --kept and
// --reference-crypto say. It is safe for concurrent use.
type checker struct {
	*call
	trusted *trust.Roots
	options verify.Options
	kept    func() io.Reader
	close   func() error
}

func (c *call) newChecker() (k *checker, err error) {
	k = &checker{call: c, options: verify.Options{Profile: c.String("profile"), ReferenceCrypto: c.Bool("reference-crypto")}, close: func() error { return nil }}
	if err := c.checkProfileFlag(); err != nil {
		return nil, err
	}
	if k.trusted, err = c.roots(); err != nil || !c.IsSet("kept") {
		return k, err
	}
	file, err := os.Open(c.String("kept"))
	if err != nil {
		return nil, fmt.Errorf("cannot read the kept records: %w", err)
	}
	k.close = file.Close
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

// verifyOptions returns the options for one bundle.
func (k *checker) verifyOptions() verify.Options {
	options := k.options
	if k.kept != nil {
		options.Kept = k.kept()
	}
	return options
}

func (k *checker) verify(ctx context.Context, name string, options verify.Options) (*verify.Evidence, error) {
	src, err := k.openBundle(name)
	if err != nil {
		return nil, err
	}
	defer src.Close()
	return verify.Bundle(ctx, src, k.trusted, options)
}

// openBundle opens one BUNDLE: a file, an extracted folder or standard input.
func (c *call) openBundle(name string) (*bundle.Reader, error) {
	if name == stdinName {
		return bundle.NewReader(c.interruptible(func() (io.ReadCloser, error) { return io.NopCloser(c.stdin), nil })), nil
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

// interruptible lets an interrupt end a read that is waiting for input.
func (c *call) interruptible(open func() (io.ReadCloser, error)) io.ReadCloser {
	reader, writer := io.Pipe()
	context.AfterFunc(c.ctx(), func() { writer.CloseWithError(context.Canceled) })
	go func() {
		source, err := open()
		if err == nil {
			defer source.Close()
			_, err = io.Copy(writer, source)
		}
		writer.CloseWithError(err)
	}()
	return reader
}

func isCollection(name string) bool {
	info, err := os.Stat(name)
	return name != stdinName && err == nil && info.IsDir() && !container.IsFolder(name)
}

// operand is one bundle to try, or the reason why an argument gave none.
type operand struct {
	name string
	err  error
}

// bundleOperands expands BUNDLE...: a folder without a manifest means its bundles.
func (c *call) bundleOperands() ([]operand, error) {
	args := c.Args().Slice()
	if all := append(slices.Clone(args), c.String("previous")); len(slices.DeleteFunc(all, func(a string) bool { return a != stdinName })) > 1 {
		return nil, c.usageError("standard input can be read only once")
	}
	var operands []operand
	for _, arg := range args {
		if !isCollection(arg) {
			operands = append(operands, operand{name: arg})
			continue
		}
		entries, err := os.ReadDir(arg)
		before := len(operands)
		for _, entry := range entries {
			// macOS leaves a ._ file beside each file that it copies to other systems.
			if strings.HasSuffix(entry.Name(), bundle.Extension) && !strings.HasPrefix(entry.Name(), "._") {
				operands = append(operands, operand{name: filepath.Join(arg, entry.Name())})
			}
		}
		if err == nil && len(operands) == before {
			err = fmt.Errorf("the folder has no %s and no *%s file, so nothing was checked", wire.ManifestPath, bundle.Extension)
		}
		if err != nil {
			operands = append(operands, operand{arg, err})
		}
	}
	return operands, nil
}

// eachBundle calls check for every operand, and prints the verdicts in order.
// Small bundles run side by side. A large one fills the cores by itself, and
// runs alone so that memory stays that of one.
func (c *call) eachBundle(operands []operand, check func(ctx context.Context, name string) (report.Verdict, error)) (verdicts []report.Verdict, err error) {
	err = parallel.Ordered(c.ctx(), sideBySide, func(ctx context.Context, queue *parallel.Queue) error {
		for _, next := range operands {
			var cost int64
			if len(operands) > 1 {
				cost = unpackedSize(next.name)
			}
			err := queue.Go(cost, func() func() error {
				verdict, err := report.Verdict{}, next.err
				if err == nil {
					verdict, err = check(ctx, next.name)
				}
				return func() error {
					if errors.Is(err, context.Canceled) {
						return err
					}
					verdicts = append(verdicts, c.printVerdict(next.name, verdict, err))
					return c.stdout.err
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
	if err != nil || name == stdinName || !info.Mode().IsRegular() && !container.IsFolder(name) {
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

// printVerdict completes a verdict with err, prints it and raises the exit code.
func (c *call) printVerdict(name string, verdict report.Verdict, err error) report.Verdict {
	outcome := c.judge(err)
	verdict.Bundle, verdict.Faults, verdict.Error = name, outcome.Faults, outcome.Error
	if len(verdict.Flags) > 0 {
		c.raise(exitFlagged)
	}
	c.result(verdict, verdict.WriteText)
	switch {
	case err != nil && verdict.Error != nil:
		c.warn("%s: %v", name, err)
	case verdict.Valid && wire.InFuture(*verdict.SnapshotAt):
		c.warn("warning: %s: the snapshot is dated %s, which by this machine's clock is in the future", name, verdict.SnapshotAt.Format(time.RFC3339))
	}
	if verdict.Kept != nil && verdict.Kept.Checked == 0 {
		c.warn("warning: %s: no kept record could be held against this bundle, so they show nothing about it", name)
	}
	return verdict
}
