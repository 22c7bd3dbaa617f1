package trust

import (
	"errors"
	"fmt"
	"slices"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/rules"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/trustfile"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// errConflict marks a revision that contradicts one already pinned.
var errConflict = errors.New("it conflicts with the pinned authority")

func (e *Editor) entry(origin wire.Origin) *trustfile.Origin {
	for i := range e.file.Origins {
		if e.file.Origins[i].Origin == origin {
			return &e.file.Origins[i]
		}
	}
	return nil
}

// AddAuthority pins a revision, given as the exact bytes that its origin serves.
func (e *Editor) AddAuthority(document []byte) (bool, error) {
	revision, err := wire.ParseDoc[wire.Authority](slices.Clone(document))
	if err != nil {
		return false, fmt.Errorf(
			"it is not an authority document as an origin serves it (re-saving a file can change it): %w", err)
	}
	entry := e.entry(revision.Body.Origin)
	if entry == nil {
		e.file.Origins = append(e.file.Origins, trustfile.Origin{Origin: revision.Body.Origin})
		entry = e.entry(revision.Body.Origin)
	}
	if slices.ContainsFunc(entry.Authority, func(pinned trustfile.Revision) bool {
		return pinned.Digest == revision.Digest
	}) {
		return false, nil
	}
	position := len(entry.Authority)
	for i, pinned := range slices.Backward(entry.Authority) {
		if err := rules.CheckCompatible(pinned.Parsed(), revision); err != nil {
			return false, fmt.Errorf(
				"%w: %v. Either the origin forked its history, or a file was re-saved, which changes its digest; "+
					"if that is the one pinned, take it back with `trust add --undo`", errConflict, err)
		}
		if pinned.Parsed().Body.Revision > revision.Body.Revision {
			position = i
		}
	}
	entry.Authority = slices.Insert(entry.Authority, position, trustfile.RevisionOf(revision))
	return true, nil
}

// RemoveAuthority undoes [Editor.AddAuthority] for the revision with this digest.
// An origin for which nothing else is pinned goes with it.
func (e *Editor) RemoveAuthority(digest string) (changed bool, err error) {
	unwanted, err := wire.Parse[wire.Digest](digest)
	if err != nil {
		return false, fmt.Errorf("the revision's digest %w", err)
	}
	isUnwanted := func(pinned trustfile.Revision) bool { return pinned.Digest == unwanted }
	var remaining []trustfile.Origin
	for _, entry := range e.file.Origins {
		if slices.ContainsFunc(entry.Authority, isUnwanted) {
			changed = true
			entry.Authority = without(entry.Authority, isUnwanted)
			if len(entry.Authority)+len(entry.Parties) == 0 && !entry.RequirePinned {
				continue
			}
		}
		remaining = append(remaining, entry)
	}
	e.file.Origins = remaining
	return changed, nil
}

// Unvouched returns the positions of the authority documents that a digest
// does not vouch for. A digest learnt another way, such as "sha256:…" read out
// by the publisher, vouches for its own document and those that it leads back to.
func Unvouched(digest string, documents [][]byte) ([]int, error) {
	first, err := wire.Parse[wire.Digest](digest)
	if err != nil {
		return nil, fmt.Errorf("the digest %w", err)
	}
	unvouched := map[wire.Digest][]byte{}
	for _, document := range documents {
		unvouched[wire.DigestOf(document)] = document
	}
	for next := &first; next != nil; {
		document := unvouched[*next]
		delete(unvouched, *next)
		authority, err := wire.Decode[wire.Authority](document)
		if err != nil {
			break // it was not given, or names no earlier one
		}
		next = authority.PreviousDigest
	}
	var positions []int
	for i, document := range documents {
		if _, found := unvouched[wire.DigestOf(document)]; found {
			positions = append(positions, i)
		}
	}
	return positions, nil
}
