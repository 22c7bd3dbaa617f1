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

// inspect holds a copy's file against its write, and leaves the bytes in content
// unless that is nil. It gives the gravest doubt, so FileExposed says that the
// bytes are whole and have no other name. An error, unlike a doubt, will pass.
func (f *folder) inspect(h *inventory.Copy, content []byte) (Doubt, error) {
	if h.Elsewhere != nil {
		return "", nil
	}
	var doubt Doubt
	err := checkPrivate(f.path(fileName(h)), 0)
	if exposed, ok := errors.AsType[*exposedError](err); ok {
		doubt, err = exposed.doubt, nil
		if doubt != FileExposed {
			return doubt, nil
		}
	}
	var digest wire.Digest
	if err == nil {
		digest, err = f.digest(h, content)
	}
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return FileLost, nil
	case slices.ContainsFunc(transientErrors, func(transient error) bool { return errors.Is(err, transient) }):
		return "", fmt.Errorf("cannot check copy %s just now: %w", h.ID, err)
	case err != nil:
		return FileUnreadable, nil
	case digest != h.ContentDigest:
		return FileAltered, nil
	}
	return doubt, nil
}

func (f *folder) digest(h *inventory.Copy, content []byte) (wire.Digest, error) {
	file, err := f.open(fileName(h))
	if err != nil {
		return wire.Digest{}, err
	}
	defer file.Close()
	hash := sha256.New()
	source := io.TeeReader(io.LimitReader(file, int64(h.Bytes)+1), hash)
	_, err = io.ReadFull(source, content)
	if err == nil {
		_, err = io.Copy(io.Discard, source)
	} else if err == io.EOF || err == io.ErrUnexpectedEOF {
		err = nil
	}
	return wire.Digest(hash.Sum(nil)), err
}
