package verifier

import (
	"io"
	"path"
	"slices"
	"strings"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// maxUnvouched bounds the bytes read that no trusted manifest vouches for. The
// run has a fault by then, and reads on only to name others.
const maxUnvouched = 256 << 20

// inventory compares a source's entries with the manifest's list.
type inventory struct {
	src      Source
	listed   []wire.Listed
	position map[string]int
	seen     []bool
	previous int
	held     *entry // looked at, but not yet taken
	ended    bool

	vouched   bool // the manifest is trusted
	unvouched int64
}

// entry is the source's current file. If it has faults it is not to be read.
type entry struct {
	wire.Listed
	place  wire.Place
	faults wire.Faults
}

func newInventory(src Source, manifest *wire.Manifest) *inventory {
	inv := &inventory{
		src: src, listed: manifest.Members, position: map[string]int{}, seen: make([]bool, len(manifest.Members)),
	}
	for i, listed := range manifest.Members {
		inv.position[listed.Path] = i
	}
	return inv
}

// next returns io.EOF after the last entry.
func (inv *inventory) next() (*entry, error) {
	if held := inv.held; held != nil {
		inv.held = nil
		return held, nil
	}
	if inv.ended {
		return nil, io.EOF
	}
	name, size, err := inv.src.Next()
	inv.ended = err == io.EOF
	if err != nil {
		return nil, err
	}
	e := &entry{place: wire.PlaceOf(name)}
	e.faults = inv.match(e, name, size)
	if len(e.faults) > 0 || !inv.vouched {
		inv.unvouched += size
	}
	wire.At(name, 0, e.faults)
	// A file of the listed size is within its limit, since the list is.
	oversized := CheckSize(name, size)
	if inv.unvouched > maxUnvouched {
		return nil, slices.Concat(e.faults, oversized, inv.absent())
	}
	if e.Path != "" {
		e.faults = append(e.faults, oversized...)
	}
	return e, nil
}

func (inv *inventory) match(e *entry, name string, size int64) wire.Faults {
	i, listed := inv.position[name]
	if !listed && name != wire.ManifestPath {
		faults := wire.Faultf(wire.InventoryMismatch, "the manifest does not list this file")
		if strings.HasPrefix(name, ".") || strings.HasPrefix(path.Base(name), ".") {
			return wire.WithHint(wire.HintRepacked, faults)
		}
		return faults
	}
	if !listed || inv.seen[i] {
		return wire.Faultf(wire.InventoryMismatch, "the bundle holds this file twice")
	}
	previous := inv.previous
	e.Listed, inv.seen[i], inv.previous = inv.listed[i], true, i
	switch {
	case size != int64(e.Bytes):
		return wire.Faultf(wire.InventoryMismatch, "the file has %d bytes, but the manifest lists %d", size, e.Bytes)
	case i < previous:
		return wire.WithHint(wire.HintRepacked,
			wire.Faultf(wire.InventoryMismatch, "the file is out of the manifest's order"))
	}
	return nil
}

// checkDigest compares the digest of an entry's bytes with the manifest.
func (e *entry) checkDigest(actual wire.Digest) wire.Faults {
	if actual != e.Digest {
		return wire.At(e.Path, 0,
			wire.Faultf(wire.InventoryMismatch, "the file has the digest %s, but the manifest lists %s", actual, e.Digest))
	}
	return nil
}

// absent names the listed files that should have been seen by now.
func (inv *inventory) absent() (faults wire.Faults) {
	for i, listed := range inv.listed {
		if !inv.seen[i] && (inv.ended || i < inv.previous) && len(faults) < MaxFaults {
			faults = append(faults, wire.At(listed.Path, 0,
				wire.Faultf(wire.InventoryMismatch, "the manifest lists this file, but it is absent"))...)
		}
	}
	return faults
}
