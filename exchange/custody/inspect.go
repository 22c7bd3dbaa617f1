package custody

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"

	"github.com/odexaevidence/odexa-evidence/exchange/custody/internal/inventory"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// inspect compares a copy's file with its write, and leaves the bytes in content unless that is nil. It returns the
// gravest doubt, so FileExposed says that the bytes are whole and have no other name. An error, unlike a doubt, is
// transient.
func (f *folder) inspect(c *inventory.Copy, content []byte) (Doubt, error) {
	if c.Elsewhere != nil {
		return "", nil
	}
	var doubt Doubt
	err := checkPrivate(f.path(fileName(c)), 0)
	if exposed, ok := errors.AsType[*exposedError](err); ok {
		doubt, err = exposed.doubt, nil
		if doubt != FileExposed {
			return doubt, nil
		}
	}
	var digest wire.Digest
	if err == nil {
		digest, err = f.digest(c, content)
	}
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return FileLost, nil
	case slices.ContainsFunc(transientErrors, func(transient error) bool { return errors.Is(err, transient) }):
		return "", fmt.Errorf("cannot check copy %s just now: %w", c.ID, err)
	case err != nil:
		return FileUnreadable, nil
	case digest != c.ContentDigest:
		return FileAltered, nil
	}
	return doubt, nil
}

func (f *folder) digest(c *inventory.Copy, content []byte) (wire.Digest, error) {
	file, err := f.open(fileName(c))
	if err != nil {
		return wire.Digest{}, err
	}
	defer file.Close()
	hash := sha256.New()
	source := io.TeeReader(io.LimitReader(file, int64(c.Bytes)+1), hash)
	_, err = io.ReadFull(source, content)
	if err == nil {
		_, err = io.Copy(io.Discard, source)
	} else if err == io.EOF || err == io.ErrUnexpectedEOF {
		err = nil
	}
	return wire.Digest(hash.Sum(nil)), err
}
