package inbox

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/stamp"
	"github.com/odexaevidence/odexa-evidence/internal/files"
	"github.com/odexaevidence/odexa-evidence/verify"
)

func (f File) readStamp(ctx context.Context) (*verify.Stamps, error) {
	switch {
	case !f.InBucket():
		return StampBeside(f.Name)
	case f.stamp == nil:
		return nil, nil
	}
	data, err := readStamp(func() (io.ReadCloser, error) { return io.NopCloser(f.bucket.NewReader(ctx, *f.stamp)), nil })
	return verify.StampsOf(data), err
}

func readStamp(open func() (io.ReadCloser, error)) ([]byte, error) {
	data, err := files.ReadPrefix(open, stamp.MaxBytes+1) // the verifier judges the size
	if err != nil {
		return nil, fmt.Errorf("cannot read the stamp: %w", err)
	}
	return data, nil
}

// ReadStamps reads stamp files.
func ReadStamps(paths ...string) (*verify.Stamps, error) {
	var stamps [][]byte
	for _, path := range paths {
		data, err := readStamp(func() (io.ReadCloser, error) { return files.Open(path) })
		if err != nil {
			return nil, err
		}
		stamps = append(stamps, data)
	}
	return verify.StampsOf(stamps...), nil
}

// StampPath is where the stamp of a bundle file or of an extracted folder lies.
func StampPath(bundle string) string {
	for len(bundle) > 1 && os.IsPathSeparator(bundle[len(bundle)-1]) {
		bundle = bundle[:len(bundle)-1]
	}
	if base := filepath.Base(bundle); base == "." || base == ".." {
		bundle, _ = filepath.Abs(bundle) // without a working folder there is no bundle either
	}
	return bundle + stamp.Suffix
}

// StampBeside returns nil if a bundle has no stamp.
func StampBeside(bundle string) (*verify.Stamps, error) {
	path := StampPath(bundle)
	if _, err := os.Lstat(path); err != nil {
		return nil, nil
	}
	if IsPipe(path) { // nobody may ever write to it
		return nil, fmt.Errorf("its stamp %s is a pipe or a device, not a file; to read a pipe, name it with --stamp",
			path)
	}
	return ReadStamps(path)
}
