package inputs

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"

	"github.com/odexaevidence/odexa-evidence/bundle"
	"github.com/odexaevidence/odexa-evidence/internal/archive/inbox"
	"github.com/odexaevidence/odexa-evidence/internal/cli/cmdutil"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/container"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/stamp"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/files"
	"github.com/odexaevidence/odexa-evidence/internal/packsums"
)

// OpenBundle opens one BUNDLE: a file, an extracted folder, a pipe or standard input.
func OpenBundle(c *cmdutil.Call, name string) (*bundle.Reader, error) {
	if IsStream(name) {
		return bundle.NewReader(c.OpenInput(name)), nil
	}
	if isCollection(name) {
		return nil, fmt.Errorf("the folder has no %s, so it is not an extracted bundle", wire.ManifestPath)
	}
	if isZip(name) {
		return nil, errors.New("it is a zip, which only `verify` reads; unpack it first")
	}
	src, err := bundle.Open(name)
	switch {
	case err != nil && cmdutil.IsPattern(name) && !errors.Is(err, fs.ErrPermission):
		return nil, errors.New("there is no such file or folder; " + cmdutil.PatternHint)
	case errors.Is(err, fs.ErrNotExist):
		return nil, errors.New("there is no such file or folder; check the name")
	}
	return src, err
}

// IsStream says that name can be read only once, and may keep its reader waiting.
func IsStream(name string) bool { return name == cmdutil.StdinName || inbox.IsPipe(name) }

func isCollection(name string) bool {
	return name != cmdutil.StdinName && inbox.IsFolder(name) && !container.IsFolder(name)
}

// Operand is one bundle or shipment to try, or the reason why an argument gave none.
type Operand = inbox.File

// BundleOperands expands BUNDLE...: a pattern means the files that it matches, and a folder
// without a manifest means the bundles in it and in its subfolders. It names all that it skips.
// Close the result.
func BundleOperands(c *cmdutil.Call) (*Found, error) {
	if err := checkStdinOnce(c); err != nil {
		return nil, err
	}
	f := newFound(c)
	f.addArgs(c.Args().Slice())
	return f, nil
}

func checkStdinOnce(c *cmdutil.Call) error {
	names := slices.Concat(c.Args().Slice(), c.StringSlice("previous"))
	if len(slices.DeleteFunc(names, func(name string) bool { return name != cmdutil.StdinName })) > 1 {
		return c.UsageError("standard input can be read only once")
	}
	return nil
}

// Expand is [BundleOperands] for a command that has other operands too.
func Expand(c *cmdutil.Call, args []string) []Operand {
	f := newFound(c)
	f.addArgs(args)
	return f.Files
}

// Found is the bundles and shipments that some arguments stand for, and the packs that hold them.
type Found struct {
	inbox.Finder
	Packs []Pack

	call   *cmdutil.Call
	zips   []*os.File
	zipped map[string]*zippedBundle // by the operand's name
	// zippedTrust is the file that --trust names, if that is in a zip.
	zippedTrust *packsums.File
}

func newFound(c *cmdutil.Call) *Found {
	f := &Found{call: c, zipped: map[string]*zippedBundle{}}
	f.PassedOver = func(name, reason string) { c.Warn("warning: passed over %s: %s", name, reason) }
	return f
}

func (f *Found) add(operand Operand) { f.Files = append(f.Files, operand) }

func (f *Found) fail(name string, err error) { f.add(Operand{Name: name, Err: err}) }

func (f *Found) addArgs(args []string) {
	for i, arg := range args {
		matches := cmdutil.Matches(arg)
		for _, match := range matches {
			if !f.addContents(match) {
				f.AddFound(match)
			}
		}
		hidden := fmt.Sprintf("(bundle %d)", i+1)
		switch {
		case len(matches) > 0:
		case f.addContents(arg):
		case cmdutil.HoldsPassword(arg):
			f.fail(hidden, errors.New("there is no such file or folder; a BUNDLE cannot be a URL"))
		case cmdutil.IsSecretAsName(arg):
			f.fail(hidden, fmt.Errorf("there is no such file or folder: %w", files.ErrSecretAsName))
		default:
			f.add(Operand{Name: arg})
		}
	}
	f.Files = withoutStamps(f.Files)
}

// addContents adds what is in a folder, a bucket or a zip, and is false for anything else.
func (f *Found) addContents(name string) bool {
	switch {
	case isCollection(name) || inbox.IsBucket(name):
		f.Add(f.call.Ctx(), name)
	case f.IsPack != nil && isZip(name):
		f.addZip(name)
	default:
		return false
	}
	return true
}

// withoutStamps drops the stamps that `inbox/*` names along with their bundles.
func withoutStamps(operands []Operand) []Operand {
	stamps := map[string]bool{}
	for _, next := range operands {
		stamps[next.Name+stamp.Suffix] = true
	}
	return slices.DeleteFunc(operands, func(next Operand) bool { return stamps[next.Name] })
}
