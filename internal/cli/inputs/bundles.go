package inputs

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"

	"github.com/odexaevidence/odexa-evidence/bundle"
	"github.com/odexaevidence/odexa-evidence/internal/cli/cmdutil"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/container"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/stamp"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/files"
)

// ErrNoBundles is the error of a folder that holds no bundle.
var ErrNoBundles = errors.New("nothing was checked")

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
func IsStream(name string) bool {
	if name == cmdutil.StdinName {
		return true
	}
	info, err := os.Stat(name)
	return err == nil && !info.IsDir() && !info.Mode().IsRegular()
}

func isCollection(name string) bool {
	return name != cmdutil.StdinName && isFolder(name) && !container.IsFolder(name)
}

// Operand is one bundle to try, or the reason why an argument gave none.
type Operand struct {
	Name string
	Err  error

	zipped *zippedBundle // nil unless it is in a zip
}

// BundleOperands expands BUNDLE...: a pattern means the files that it matches, and a folder
// without a manifest means the bundles in it and in its subfolders. It names all that it skips.
func BundleOperands(c *cmdutil.Call) ([]Operand, error) {
	if err := checkStdinOnce(c); err != nil {
		return nil, err
	}
	return Expand(c, c.Args().Slice()), nil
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
	f := finder{call: c}
	f.addArgs(args)
	return f.Bundles
}

// finder collects what the arguments of a command stand for.
type finder struct {
	Found
	call *cmdutil.Call
	// wantsPacks makes it note each pack, and look into each zip that is named.
	wantsPacks bool
}

func (f *finder) add(operand Operand) { f.Bundles = append(f.Bundles, operand) }

func (f *finder) fail(name string, err error) { f.add(Operand{Name: name, Err: err}) }

func (f *finder) addArgs(args []string) {
	for i, arg := range args {
		matches := cmdutil.Matches(arg)
		for _, match := range matches {
			if !f.addContents(match) {
				f.add(foundBundle(match))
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
	f.Bundles = withoutStamps(f.Bundles)
}

// addContents adds the bundles in a folder or a zip, and is false for anything else.
func (f *finder) addContents(name string) bool {
	switch {
	case isCollection(name):
		f.addFolder(name)
	case f.wantsPacks && isZip(name):
		f.addZip(name)
	default:
		return false
	}
	return true
}

// foundBundle is a file that the user did not name. Nobody may ever write to a pipe there.
func foundBundle(path string) Operand {
	if path != cmdutil.StdinName && IsStream(path) {
		return Operand{
			Name: path, Err: errors.New("it is a pipe or a device, not a file; to read a pipe, name it by itself"),
		}
	}
	return Operand{Name: path}
}

// withoutStamps drops the stamps that `inbox/*` names along with their bundles.
func withoutStamps(operands []Operand) []Operand {
	stamps := map[string]bool{}
	for _, next := range operands {
		stamps[next.Name+stamp.Suffix] = true
	}
	return slices.DeleteFunc(operands, func(next Operand) bool { return stamps[next.Name] })
}
