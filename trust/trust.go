// Package trust reads and edits the trust file: the authority revisions, party
// keys and revocations that an auditor brings to a bundle. Nothing in a bundle
// makes itself trusted. Start with [Load].
package trust

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/rules"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/sealed"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/files"
)

const maxFileBytes = 256 << 20

//lint:ignore U1000 reached through sealed.Open
type anchors = sealed.Box[rules.Anchors]

// Roots is the contents of a trust file. It never changes, and is safe for
// concurrent use. The zero value trusts nothing.
type Roots struct {
	//lint:ignore U1000 reached through sealed.Open
	anchors
}

// Load reads a trust file, saved as UTF-8 or UTF-16. An error in it names its line.
func Load(path string) (*Roots, error) {
	contents, err := read(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("no trust file: %w; make one with `odexa-evidence trust fetch ORIGIN` or `trust add FILE`, or name yours with --trust", err)
	}
	if err != nil {
		return nil, err
	}
	return contents.roots(), nil
}

// Parse reads the text of a trust file, in UTF-8.
func Parse(text []byte) (*Roots, error) {
	contents, err := parse(text)
	if err != nil {
		return nil, fmt.Errorf("trust file, %w", err)
	}
	return contents.roots(), nil
}

func read(path string) (*file, error) {
	text, err := files.ReadText(path, maxFileBytes)
	if err != nil {
		return nil, err
	}
	contents, err := parse(text)
	if err != nil {
		return nil, fmt.Errorf("trust file %s, %w; correct it, or restore it from a copy", path, err)
	}
	return contents, nil
}

func parse(text []byte) (*file, error) {
	contents, err := wire.Decode[file](text)
	if shape, ok := errors.AsType[*wire.ShapeError](err); ok {
		return nil, fmt.Errorf("line %d: %w", shape.Line(text), err)
	}
	return contents, err
}

type file struct {
	Format      format         `json:"format"`
	Origins     []originEntry  `json:"origins"`
	RevokedKeys []wire.Bytes32 `json:"revoked_keys,omitzero"`
}

type format string

const formatName format = "odexa-trust-1"

func (f *format) UnmarshalText(text []byte) error { return wire.OneOf(f, text, formatName) }

type originEntry struct {
	Origin        wire.Origin     `json:"origin"`
	Authority     []revisionEntry `json:"authority"`
	Parties       []partyEntry    `json:"parties,omitzero"`
	RequirePinned bool            `json:"require_pinned_parties,omitzero"`
}

type partyEntry struct {
	PartyID wire.ID  `json:"party_id"`
	JWK     wire.JWK `json:"jwk"`
}

type revisionEntry struct {
	Digest   wire.Digest `json:"digest"`
	Document wire.Base64 `json:"document"`

	revision *wire.Revision
}

func (e *revisionEntry) Validate() (err error) {
	if actual := wire.DigestOf(e.Document); actual != e.Digest {
		return fmt.Errorf("has the digest %s, but its document's is %s", e.Digest, actual)
	}
	if e.revision, err = wire.ParseDoc[wire.Authority](e.Document); err != nil {
		return fmt.Errorf("holds a document that is not an authority revision: %v", err)
	}
	return nil
}

// roots joins entries that name the same origin, as when two files were pasted together.
func (f *file) roots() *Roots {
	trusted := &rules.Anchors{Origins: map[wire.Origin]rules.OriginAnchors{}, Revoked: map[wire.Bytes32]bool{}}
	for _, entry := range f.Origins {
		origin := trusted.Origins[entry.Origin]
		for _, pinned := range entry.Authority {
			origin.Revisions = append(origin.Revisions, pinned.revision)
		}
		if origin.Pins == nil {
			origin.Pins = map[wire.ID][]wire.JWK{}
		}
		for _, party := range entry.Parties {
			if !slices.Contains(origin.Pins[party.PartyID], party.JWK) {
				origin.Pins[party.PartyID] = append(origin.Pins[party.PartyID], party.JWK)
			}
		}
		origin.RequirePinned = origin.RequirePinned || entry.RequirePinned
		trusted.Origins[entry.Origin] = origin
	}
	for _, thumbprint := range f.RevokedKeys {
		trusted.Revoked[thumbprint] = true
	}
	roots := new(Roots)
	sealed.Fill(roots, trusted)
	return roots
}
