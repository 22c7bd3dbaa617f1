package trustfile

import (
	"bytes"
	"maps"
	"slices"
	"strings"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/rules"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// Anchors returns what the file means. It joins entries that repeat, as
// when two files were pasted together.
func (f *File) Anchors() *rules.Anchors {
	anchors := &rules.Anchors{
		Origins:     map[wire.Origin]rules.OriginAnchors{},
		Revoked:     map[wire.Bytes32]bool{},
		Compromised: map[wire.Bytes32]wire.Time{},
	}
	for _, entry := range f.Origins {
		anchors.Origins[entry.Origin] = entry.addTo(anchors.Origins[entry.Origin])
	}
	for _, thumbprint := range f.RevokedKeys {
		anchors.Revoked[thumbprint] = true
	}
	for _, key := range f.CompromisedKeys {
		since, repeated := anchors.Compromised[key.Thumbprint]
		if !repeated || key.Since < since {
			anchors.Compromised[key.Thumbprint] = key.Since
		}
	}
	for _, certificate := range f.TimestampAuthorities {
		if !slices.ContainsFunc(anchors.TimestampAuthorities, certificate.Is) {
			anchors.TimestampAuthorities = append(anchors.TimestampAuthorities, certificate)
		}
	}
	for _, listed := range f.CompromisedAuthorities {
		anchors.CompromisedAuthorities = append(anchors.CompromisedAuthorities,
			rules.CompromisedAuthority{Certificate: listed.Certificate, Since: listed.Since})
	}
	return anchors
}

// Is reports whether der is this certificate.
func (c Certificate) Is(der []byte) bool { return bytes.Equal(c, der) }

func (o Origin) addTo(anchors rules.OriginAnchors) rules.OriginAnchors {
	if anchors.Pins == nil {
		anchors.Pins = map[wire.ID][]wire.JWK{}
		anchors.Principals = map[wire.ID][]wire.ID{}
	}
	for _, revision := range o.Authority {
		anchors.Revisions = append(anchors.Revisions, revision.parsed)
	}
	for _, pin := range o.Parties {
		if !slices.Contains(anchors.Pins[pin.PartyID], pin.JWK) {
			anchors.Pins[pin.PartyID] = append(anchors.Pins[pin.PartyID], pin.JWK)
		}
		if pin.PrincipalIDs != nil {
			principals := append([]wire.ID{}, anchors.Principals[pin.PartyID]...)
			principals = append(principals, pin.PrincipalIDs...)
			slices.Sort(principals)
			anchors.Principals[pin.PartyID] = slices.Compact(principals)
		}
	}
	anchors.RequirePinned = anchors.RequirePinned || o.RequirePinned
	return anchors
}

// Of returns a file that means anchors, in sorted order. Editing it
// leaves anchors as they are.
func Of(anchors *rules.Anchors) *File {
	file := new(File)
	if anchors == nil {
		return file
	}
	for _, name := range slices.Sorted(maps.Keys(anchors.Origins)) {
		file.Origins = append(file.Origins, originOf(name, anchors.Origins[name]))
	}
	file.RevokedKeys = sortedThumbprints(anchors.Revoked)
	for _, thumbprint := range sortedThumbprints(anchors.Compromised) {
		file.CompromisedKeys = append(file.CompromisedKeys, Compromise{thumbprint, anchors.Compromised[thumbprint]})
	}
	for _, der := range anchors.TimestampAuthorities {
		file.TimestampAuthorities = append(file.TimestampAuthorities, der)
	}
	for _, listed := range anchors.CompromisedAuthorities {
		file.CompromisedAuthorities = append(file.CompromisedAuthorities,
			CompromisedAuthority{listed.Certificate, listed.Since})
	}
	return file
}

func originOf(name wire.Origin, anchors rules.OriginAnchors) Origin {
	origin := Origin{Origin: name, RequirePinned: anchors.RequirePinned}
	for _, revision := range rules.NewChain(anchors.Revisions).Revisions() {
		origin.Authority = append(origin.Authority, RevisionOf(revision))
	}
	for _, party := range slices.Sorted(maps.Keys(anchors.Pins)) {
		for _, key := range anchors.Pins[party] {
			origin.Parties = append(origin.Parties, Pin{party, key, slices.Clone(anchors.Principals[party])})
		}
	}
	return origin
}

func sortedThumbprints[V any](byThumbprint map[wire.Bytes32]V) []wire.Bytes32 {
	return slices.SortedFunc(maps.Keys(byThumbprint), func(a, b wire.Bytes32) int {
		return strings.Compare(a.String(), b.String())
	})
}
