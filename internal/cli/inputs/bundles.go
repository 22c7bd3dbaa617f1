package inputs

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/odexaevidence/odexa-evidence/bundle"
	"github.com/odexaevidence/odexa-evidence/internal/cli/frame"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/container"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/stamp"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/files"
)

// ErrNoBundles is the error of a folder that holds no bundle.
var ErrNoBundles = errors.New("nothing was checked")

// OpenBundle opens one BUNDLE: a file, an extracted folder, a pipe or standard input.
func OpenBundle(c *frame.Call, name string) (*bundle.Reader, error) {
	if IsStream(name) {
		return bundle.NewReader(OpenStream(c, name)), nil
	}
	if isCollection(name) {
		return nil, fmt.Errorf("the folder has no %s, so it is not an extracted bundle", wire.ManifestPath)
	}
	src, err := bundle.Open(name)
	switch {
	case err != nil && frame.IsPattern(name) && !errors.Is(err, fs.ErrPermission):
		return nil, errors.New("there is no such file or folder; " + frame.PatternHint)
	case errors.Is(err, fs.ErrNotExist):
		return nil, errors.New("there is no such file or folder; check the name")
	}
	return src, err
}

// IsStream says that name can be read only once, and may keep its reader waiting.
func IsStream(name string) bool {
	if name == frame.StdinName {
		return true
	}
	info, err := os.Stat(name)
	return err == nil && !info.IsDir() && !info.Mode().IsRegular()
}

// OpenStream reads a pipe or standard input until an interrupt.
func OpenStream(c *frame.Call, name string) io.ReadCloser {
	return c.Interruptible(func() (io.ReadCloser, error) {
		if name == frame.StdinName {
			return io.NopCloser(c.Stdin), nil
		}
		return os.Open(name)
	})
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

// BundleOperands expands BUNDLE...: a pattern means the files that it matches, and
// a folder without a manifest means its bundles. It names all that it passes over.
func BundleOperands(c *frame.Call) ([]Operand, error) {
	args := c.Args().Slice()
	readers := slices.DeleteFunc(slices.Concat(args, c.StringSlice("previous")), func(arg string) bool { return arg != frame.StdinName })
	if len(readers) > 1 {
		return nil, c.UsageError("standard input can be read only once")
	}
	return Expand(c, args), nil
}

// Expand is [BundleOperands] for a command that has other operands too.
func Expand(c *frame.Call, args []string) []Operand {
	var operands []Operand
	for i, arg := range args {
		matches := frame.Matches(arg)
		for _, match := range matches {
			if isCollection(match) {
				operands = append(operands, bundlesIn(c, match)...)
			} else {
				operands = append(operands, foundBundle(match))
			}
		}
		switch {
		case len(matches) > 0:
		case isCollection(arg):
			operands = append(operands, bundlesIn(c, arg)...)
		case frame.HoldsPassword(arg):
			operands = append(operands, Operand{fmt.Sprintf("(bundle %d)", i+1), errors.New("there is no such file or folder; a BUNDLE cannot be a URL")})
		case frame.IsSecretAsName(arg):
			operands = append(operands, Operand{fmt.Sprintf("(bundle %d)", i+1), fmt.Errorf("there is no such file or folder: %w", files.ErrSecretAsName)})
		default:
			operands = append(operands, Operand{Name: arg})
		}
	}
	return withoutStamps(operands)
}

// foundBundle is a file that the user did not name. Nobody may ever write to a pipe there.
func foundBundle(path string) Operand {
	if path != frame.StdinName && IsStream(path) {
		return Operand{path, errors.New("it is a pipe or a device, not a file; to read a pipe, name it by itself")}
	}
	return Operand{Name: path}
}

func bundlesIn(c *frame.Call, folder string) (operands []Operand) {
	entries, err := os.ReadDir(folder)
	bundles := map[string]bool{}
	// The entries are sorted, so a bundle comes before its stamp.
	for _, entry := range entries {
		name := entry.Name()
		path := filepath.Join(folder, name)
		switch {
		case strings.HasPrefix(name, "._"):
			c.Warn("warning: passed over %s: a name that starts with ._ is taken for macOS's notes on another file", path)
		case strings.HasSuffix(name, bundle.Extension):
			bundles[name] = true
			operands = append(operands, foundBundle(path))
		case !bundles[strings.TrimSuffix(name, stamp.Suffix)]:
			c.Warn("warning: passed over %s: its name does not end in %s", path, bundle.Extension)
		}
	}
	if err == nil && len(operands) == 0 {
		err = fmt.Errorf("the folder has no %s and no *%s file, so %w", wire.ManifestPath, bundle.Extension, ErrNoBundles)
	}
	if err != nil {
		operands = append(operands, Operand{folder, err})
	}
	return operands
}

// withoutStamps drops the stamps that `inbox/*` names along with their bundles.
func withoutStamps(operands []Operand) []Operand {
	stamps := map[string]bool{}
	for _, next := range operands {
		stamps[next.Name+stamp.Suffix] = true
	}
	return slices.DeleteFunc(operands, func(next Operand) bool { return stamps[next.Name] })
}
