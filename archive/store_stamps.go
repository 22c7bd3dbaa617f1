package archive

import (
	"slices"

	"github.com/odexaevidence/odexa-evidence/internal/archive/storage"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/sealed"
	evidencestamp "github.com/odexaevidence/odexa-evidence/internal/evidence/stamp"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/verify"
)

// incomingStamp is a sound stamp with its pieces.
type incomingStamp struct {
	storage.Stamp
	token, proof []byte
	manifest     string // that it covers; "" for one that is known to be stored
	tree         *evidencestamp.Tree
}

// wholeStamps takes stamps that the verifier has passed.
func wholeStamps(given *verify.Stamps, manifest string) (stamps []incomingStamp, err error) {
	if given == nil || sealed.Open(given) == nil {
		return nil, nil
	}
	for _, file := range *sealed.Open(given) {
		parsed, err := evidencestamp.Parse(file)
		if err != nil {
			return nil, err
		}
		row := storage.Stamp{Covers: wire.DigestOf([]byte(manifest)), Token: wire.DigestOf(parsed.Token()), Proof: wire.DigestOf(file), Leaf: storage.WholeStamp}
		stamps = append(stamps, incomingStamp{Stamp: row, token: parsed.Token(), proof: file, manifest: manifest})
	}
	return stamps, nil
}

func (t *transaction) storeStamps(link storage.Link, stamps []incomingStamp, added *int) (anyRepaired bool, err error) {
	for _, s := range stamps {
		isNew, repaired, err := t.storeStamp(link, s)
		if err != nil {
			return false, err
		}
		if isNew {
			*added++
		}
		anyRepaired = anyRepaired || repaired
	}
	return anyRepaired, nil
}

// storeStamp adds nothing if the archive has that token over that manifest.
func (t *transaction) storeStamp(link storage.Link, s incomingStamp) (isNew, repaired bool, err error) {
	blobsBefore := t.stock.Added
	if err := t.storeSignature(link.Snapshot, &s); err != nil {
		return false, false, err
	}
	if err := t.stock.Put(storage.StampBlob, s.Token, s.token, wire.Digest{}); err != nil {
		return false, false, err
	}
	stored, err := t.Stamps(link.Number)
	if err != nil {
		return false, false, err
	}
	same := slices.IndexFunc(stored, func(old *storage.Stamp) bool { return old.Token == s.Token && old.Covers == s.Covers })
	if same >= 0 {
		intact, err := t.stock.Has(storage.StampBlob, stored[same].Proof, true)
		if intact || err != nil {
			return false, t.stock.Added > blobsBefore, err
		}
		if err := t.Replace(stored[same]); err != nil {
			return false, false, err
		}
	}
	rowWasLost, err := t.hasProofAlone(s)
	if err != nil {
		return false, false, err
	}
	// A whole stamp holds its token, which so is stored once. Leaves resemble nothing.
	var like wire.Digest
	if s.Leaf == storage.WholeStamp {
		like = s.Token
	}
	if err := t.stock.Put(storage.StampBlob, s.Proof, s.proof, like); err != nil {
		return false, false, err
	}
	t.added = true
	s.Number = link.Number
	return same < 0, same >= 0 || rowWasLost, t.Append(&s.Stamp)
}

// hasProofAlone reports whether the archive has a proof that only this stamp could have brought.
func (t *transaction) hasProofAlone(s incomingStamp) (bool, error) {
	if s.Leaf != storage.WholeStamp {
		return false, nil
	}
	held, err := t.stock.Has(storage.StampBlob, s.Proof, false)
	if err != nil || !held {
		return false, err
	}
	parsed, err := evidencestamp.Parse(s.proof)
	if err != nil {
		return false, err
	}
	return !parsed.CoversSeveral(), nil
}

// storeSignature keeps the manifest.jws that a stamp covers.
func (t *transaction) storeSignature(id wire.Digest, s *incomingStamp) error {
	if s.manifest == "" {
		return nil
	}
	stored, err := t.stock.Tokens(id)
	if err != nil {
		return err
	}
	s.OtherKey = kidOf(s.manifest) != kidOf(stored[0])
	if slices.Contains(stored, s.manifest) {
		return nil
	}
	return t.stock.PutManifest(s.manifest, wire.Digest{})
}
