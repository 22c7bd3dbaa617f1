package trust

import (
	"crypto/ecdsa"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/gofrs/flock"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/rules"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/files"
)

// ErrConflict marks a revision that contradicts one already pinned.
var ErrConflict = errors.New("it conflicts with the pinned authority")

// Editor adds to a trust file during [Edit]. Each method reports whether it
// changed anything.
type Editor struct {
	file    *file
	changed bool
}

// Edit calls change on the trust file at path, which need not exist yet. If
// change succeeds and has changed something, the file is replaced whole;
// otherwise it is not touched. Edits from several processes take turns.
func Edit(path string, change func(*Editor) error) error {
	// The file itself is replaced, so its folder carries the lock.
	lock := flock.New(filepath.Dir(path), flock.SetFlag(os.O_RDONLY))
	if runtime.GOOS == "windows" {
		lock = flock.New(path + ".lock")
	}
	if err := lock.Lock(); err != nil {
		return fmt.Errorf("cannot edit trust file %s: %w", path, err)
	}
	defer lock.Close()

	contents, err := read(path)
	if errors.Is(err, fs.ErrNotExist) {
		contents, err = &file{Format: formatName}, nil
	}
	if err != nil {
		return err
	}
	editor := &Editor{file: contents}
	if err := change(editor); err != nil || !editor.changed {
		return err
	}
	text := jsontext.Value(wire.Encode(contents))
	if err := text.Indent(jsontext.WithIndent("  ")); err != nil {
		return err
	}
	return files.WriteBytes(path, files.Mode{Replace: true}, append(text, '\n'))
}

func (e *Editor) entry(origin wire.Origin) *originEntry {
	if i := slices.IndexFunc(e.file.Origins, func(o originEntry) bool { return o.Origin == origin }); i >= 0 {
		return &e.file.Origins[i]
	}
	return nil
}

func (e *Editor) pinnedEntry(origin string) (*originEntry, error) {
	if entry := e.entry(wire.Origin(origin)); entry != nil {
		return entry, nil
	}
	return nil, fmt.Errorf("the trust file has no origin %s; pin its authority first, with `trust fetch` or `trust add`", wire.Quote(origin))
}

// AddAuthority pins a revision, given as the exact bytes that its origin serves.
func (e *Editor) AddAuthority(document []byte) (bool, error) {
	revision, err := wire.ParseDoc[wire.Authority](slices.Clone(document))
	if err != nil {
		return false, fmt.Errorf("it is not an authority document as an origin serves it (re-saving a file can change it): %w", err)
	}
	entry := e.entry(revision.Body.Origin)
	if entry == nil {
		e.file.Origins = append(e.file.Origins, originEntry{Origin: revision.Body.Origin})
		entry = e.entry(revision.Body.Origin)
	}
	position := len(entry.Authority)
	for i, pinned := range slices.Backward(entry.Authority) {
		if pinned.Digest == revision.Digest {
			return false, nil
		}
		if pinned.revision.Body.Revision > revision.Body.Revision {
			position = i
		}
		if err == nil {
			err = rules.CheckCompatible(pinned.revision, revision)
		}
	}
	if err != nil {
		return false, fmt.Errorf("%w: %v. Either the origin forked its history, or a file was re-saved, which changes its digest; if that is the one pinned, delete its entry from the trust file", ErrConflict, err)
	}
	entry.Authority = slices.Insert(entry.Authority, position, revisionEntry{revision.Digest, revision.Bytes, revision})
	e.changed = true
	return true, nil
}

// PinParty pins one key of an agent, gateway or payer. From then on a bundle
// of that origin may list only pinned keys for the party.
func (e *Editor) PinParty(origin, partyID string, key *ecdsa.PublicKey) (bool, error) {
	entry, err := e.pinnedEntry(origin)
	if err != nil {
		return false, err
	}
	var party partyEntry
	if party.PartyID, err = wire.Parse[wire.ID](partyID); err != nil {
		return false, fmt.Errorf("the party id %w", err)
	}
	if party.JWK, err = wire.JWKOf(key); err != nil || slices.Contains(entry.Parties, party) {
		return false, err
	}
	entry.Parties, e.changed = append(entry.Parties, party), true
	return true, nil
}

// RequirePinnedParties makes any unpinned party of that origin a fault.
func (e *Editor) RequirePinnedParties(origin string) (bool, error) {
	entry, err := e.pinnedEntry(origin)
	if err != nil || entry.RequirePinned {
		return false, err
	}
	entry.RequirePinned, e.changed = true, true
	return true, nil
}

// Revoke makes every record signed by a key a fault, whatever time it states.
// thumbprint is the key's RFC 7638 SHA-256 thumbprint in base64url.
func (e *Editor) Revoke(thumbprint string) (bool, error) {
	key, err := wire.Parse[wire.Bytes32](thumbprint)
	if err != nil {
		return false, fmt.Errorf("the thumbprint %w", err)
	}
	if slices.Contains(e.file.RevokedKeys, key) {
		return false, nil
	}
	e.file.RevokedKeys, e.changed = append(e.file.RevokedKeys, key), true
	return true, nil
}
