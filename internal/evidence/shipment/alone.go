package shipment

import (
	"crypto/sha256"
	"io"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/verifier"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// CheckEntries checks what it can of a snapshot without its base: that each entry is
// listed and in order, and that each whole one has its digest.
func (p *Part) CheckEntries() error {
	rest := p.Manifest.Body.Members
	for path, size, ok := p.peek(); ok; path, size, ok = p.peek() {
		for len(rest) > 0 && rest[0].Path != path {
			rest = rest[1:]
		}
		if len(rest) == 0 {
			return mismatch(path, "the manifest does not list this file here")
		}
		listed := rest[0]
		rest = rest[1:]
		if faults := verifier.CheckSize(path, size); len(faults) > 0 {
			return faults
		}
		if size > int64(listed.Bytes) {
			return mismatch(path, "the file has %d bytes, but the manifest lists %d", size, listed.Bytes)
		}
		hash := sha256.New()
		if _, err := io.Copy(hash, p.take()); err != nil {
			return err
		}
		if actual := wire.Digest(hash.Sum(nil)); size == int64(listed.Bytes) && actual != listed.Digest {
			return mismatch(path, "the file has the digest %s, but the manifest lists %s", actual, listed.Digest)
		}
	}
	return nil
}

func mismatch(path, format string, args ...any) wire.Faults {
	return wire.At(path, 0, wire.WithHint(hintAgain, wire.Faultf(wire.InventoryMismatch, format, args...)))
}
