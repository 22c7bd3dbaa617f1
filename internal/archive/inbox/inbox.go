// Package inbox finds the bundles and shipments in a folder or a bucket, and opens them for an import.
package inbox

import (
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"

	"github.com/odexaevidence/odexa-evidence/archive/types"
	"github.com/odexaevidence/odexa-evidence/internal/archive/backend/s3/objects"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/container"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/shipment"
	"github.com/odexaevidence/odexa-evidence/verify"
)

// ErrEmpty is the error of a folder that holds no bundle and no shipment.
var ErrEmpty = errors.New("nothing was checked")

var (
	evidenceName = regexp.MustCompile(`(?i)\.odexa\b[^/]*\.zst$`)
	// packedName is that of an archive, or of a download that wget has numbered.
	packedName = regexp.MustCompile(`(?i)\.(zst|zip|tar|tgz|tzst|gz|bz2|xz|7z|rar)(\.\d+)?$`)
)

// IsEvidenceName is true of a bundle's name and of a shipment's, also as a second
// download is named: NAME.odexa.tar (1).zst.
func IsEvidenceName(name string) bool { return evidenceName.MatchString(name) }

// IsBucket reports whether a name is an s3:// URL.
func IsBucket(name string) bool { return strings.HasPrefix(strings.ToLower(name), "s3://") }

// File is a bundle or a shipment, or the reason why a name gave none.
type File struct {
	Name string
	Err  error

	// These are nil unless it is in a bucket. stamp is also nil if it has none.
	bucket        *objects.Bucket
	object, stamp *objects.Object
}

// Finder collects files. Close it once they have been read.
type Finder struct {
	Files []File
	// PassedOver is told of each file and folder that is skipped.
	PassedOver func(name, reason string)
	// IsPack, unless it is nil, is asked of each folder, with the names in it. Nothing
	// is said of what is skipped in a pack, whose own check names each file that does not belong.
	IsPack func(folder string, names []string) bool

	buckets []*objects.Bucket
	// suspect is a file that was skipped, though it may hold evidence.
	suspect string
}

// Close ends the connections to buckets.
func (f *Finder) Close() {
	for _, bucket := range f.buckets {
		bucket.Close()
	}
}

func (f *Finder) fail(name string, err error) { f.Files = append(f.Files, File{Name: name, Err: err}) }

// Add adds what is in a folder and its subfolders, or under an s3:// URL. If that is nothing, it adds an error.
func (f *Finder) Add(ctx context.Context, name string) {
	before := len(f.Files)
	f.suspect = ""
	if IsBucket(name) {
		f.addBucket(ctx, name)
	} else {
		f.walk(name, false, map[string]bool{})
	}
	switch {
	case len(f.Files) > before:
	case f.suspect != "":
		f.fail(name, fmt.Errorf("the folder has no *%s file, but it has %s; rename or unpack that",
			container.Extension, f.suspect))
	default:
		f.fail(name, fmt.Errorf("the folder has no manifest.jws, no *%s file and no shipment, so %w",
			container.Extension, ErrEmpty))
	}
}

// misnamed returns why a file is skipped.
func (f *Finder) misnamed(name string) (reason string) {
	if packedName.MatchString(name) {
		f.suspect = name
	}
	return "its name does not end in " + container.Extension + " or " + shipment.Extension
}

const (
	appleReason  = "a name that starts with ._ is taken for macOS's notes on another file"
	hiddenReason = "a hidden or system folder is read only if it is named"
)

// isHidden is true of the folders that hold files which are half written, deleted or out of reach.
func isHidden(folder string) bool { return strings.HasPrefix(folder, ".") || folder == "lost+found" }

// InBucket reports whether it is an object.
func (f File) InBucket() bool { return f.bucket != nil }

// Incoming prepares its import. With readsStamps, a bundle brings the stamp beside it.
func (f File) Incoming(ctx context.Context, readsStamps bool) types.Incoming {
	open := func() (src verify.Source, stamps *verify.Stamps, err error) {
		if f.Err != nil {
			return nil, nil, f.Err
		}
		if readsStamps {
			if stamps, err = f.readStamp(ctx); err != nil {
				return nil, nil, err
			}
		}
		src, err = f.open(ctx)
		return src, stamps, err
	}
	return types.Incoming{Open: open, Size: f.Size()}
}

// Size is 0 unless it is a regular file or an object.
func (f File) Size() int64 {
	if f.InBucket() {
		return f.object.Size
	}
	if info, err := os.Stat(f.Name); err == nil && info.Mode().IsRegular() {
		return info.Size()
	}
	return 0
}

func (f File) open(ctx context.Context) (verify.Source, error) {
	if f.InBucket() {
		return container.NewReader(f.bucket.NewReader(ctx, *f.object)), nil
	}
	return container.Open(f.Name)
}
