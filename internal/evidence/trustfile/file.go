// Package trustfile is the format of the trust file: its text, and the anchors
// that it means. The public package trust is built on it.
package trustfile

import (
	"bytes"
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/files"
)

const maxBytes = 256 << 20

// File is the contents of a trust file, in the order written. The zero File is empty.
type File struct {
	Format               format         `json:"format"`
	Origins              []Origin       `json:"origins"`
	RevokedKeys          []wire.Bytes32 `json:"revoked_keys,omitzero"`
	TimestampAuthorities []Certificate  `json:"timestamp_authorities,omitzero"`
	CompromisedKeys      []Compromise   `json:"compromised_keys,omitzero"`

	CompromisedAuthorities []CompromisedAuthority `json:"compromised_authorities,omitzero"`
}

// format sorts by age, and each has all the members of those before it.
type format string

const (
	format1 format = "odexa-trust-1"
	format2 format = "odexa-trust-2"
	format3 format = "odexa-trust-3"
)

func (f *format) UnmarshalText(text []byte) error {
	return wire.OneOf(f, text, format1, format2, format3)
}

// Origin is what is pinned for one origin.
type Origin struct {
	Origin        wire.Origin `json:"origin"`
	Authority     []Revision  `json:"authority"`
	Parties       []Pin       `json:"parties,omitzero"`
	RequirePinned bool        `json:"require_pinned_parties,omitzero"`
}

// Pin is one key of a party.
type Pin struct {
	PartyID wire.ID  `json:"party_id"`
	JWK     wire.JWK `json:"jwk"`
	// PrincipalIDs sets no limit if it is nil, and allows nobody if it is empty.
	PrincipalIDs []wire.ID `json:"principal_ids,omitzero"`
}

// Revision is one pinned authority document.
type Revision struct {
	Digest   wire.Digest `json:"digest"`
	Document wire.Base64 `json:"document"`

	parsed *wire.Revision
}

// RevisionOf makes the entry for a document.
func RevisionOf(parsed *wire.Revision) Revision {
	return Revision{Digest: parsed.Digest, Document: parsed.Bytes, parsed: parsed}
}

// Parsed returns the document.
func (r Revision) Parsed() *wire.Revision { return r.parsed }

func (r *Revision) Validate() error {
	if actual := wire.DigestOf(r.Document); actual != r.Digest {
		return fmt.Errorf("has the digest %s, but its document's is %s", r.Digest, actual)
	}
	parsed, err := wire.ParseDoc[wire.Authority](r.Document)
	if err != nil {
		return fmt.Errorf("holds a document that is not an authority revision: %v", err)
	}
	r.parsed = parsed
	return nil
}

// Certificate is the DER of an X.509 certificate.
type Certificate []byte

func (c Certificate) MarshalText() ([]byte, error) { return wire.Base64(c).MarshalText() }

func (c *Certificate) UnmarshalText(text []byte) error {
	if err := (*wire.Base64)(c).UnmarshalText(text); err != nil {
		return err
	}
	if _, err := x509.ParseCertificate(*c); err != nil {
		return fmt.Errorf("is not a certificate: %v", err)
	}
	return nil
}

// Compromise is a key that is doubted from a time on.
type Compromise struct {
	Thumbprint wire.Bytes32 `json:"thumbprint"`
	Since      wire.Time    `json:"since"`
}

// CompromisedAuthority is a timestamp authority whose key is doubted from a time on.
type CompromisedAuthority struct {
	Certificate Certificate `json:"certificate"`
	Since       wire.Time   `json:"since"`
}

// neededFormat returns the oldest format that can hold the file, and a member that needs it.
func (f *File) neededFormat() (_ format, member string) {
	switch {
	case f.CompromisedAuthorities != nil:
		return format3, "compromised_authorities"
	case f.TimestampAuthorities != nil:
		return format2, "timestamp_authorities"
	case f.CompromisedKeys != nil:
		return format2, "compromised_keys"
	}
	for _, origin := range f.Origins {
		if slices.ContainsFunc(origin.Parties, func(pin Pin) bool { return pin.PrincipalIDs != nil }) {
			return format2, "principal_ids"
		}
	}
	return format1, ""
}

// Load reads the trust file at path, saved as UTF-8 or UTF-16.
func Load(path string) (*File, error) {
	text, err := files.ReadText(path, maxBytes)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("no trust file: %w; make one with `odexa-evidence trust fetch ORIGIN` or "+
			"`trust add FILE`, or name yours with --trust", err)
	}
	if err != nil {
		return nil, err
	}
	file, err := Parse(text)
	if err != nil {
		return nil, fmt.Errorf("trust file %s, %w; correct it, or restore it from a copy", path, err)
	}
	return file, nil
}

// Parse reads a trust file's text, in UTF-8. The error begins with the line.
func Parse(text []byte) (*File, error) {
	file, err := wire.Decode[File](text)
	if err == nil {
		err = file.checkFormat(text)
	}
	if shape, ok := errors.AsType[*wire.ShapeError](err); ok {
		return nil, fmt.Errorf("line %d: %w", shape.Line(text), err)
	}
	return file, err
}

func (f *File) checkFormat(text []byte) error {
	needed, member := f.neededFormat()
	if f.Format >= needed {
		return nil
	}
	return &wire.ShapeError{
		Path:   member,
		Offset: int64(max(0, bytes.Index(text, []byte(`"`+member+`"`)))),
		Reason: fmt.Sprintf("needs the format %q, and the file says %q", needed, f.Format),
	}
}

// Text returns the file as it is saved. It has the oldest format that
// can hold it, so that an earlier release reads exactly the files that it
// would read rightly.
func (f *File) Text() []byte {
	saved := *f
	if len(saved.RevokedKeys) == 0 {
		saved.RevokedKeys = nil
	}
	if len(saved.TimestampAuthorities) == 0 {
		saved.TimestampAuthorities = nil
	}
	if len(saved.CompromisedKeys) == 0 {
		saved.CompromisedKeys = nil
	}
	if len(saved.CompromisedAuthorities) == 0 {
		saved.CompromisedAuthorities = nil
	}
	saved.Format, _ = saved.neededFormat()
	text := jsontext.Value(wire.Encode(saved))
	if err := text.Indent(jsontext.WithIndent("  ")); err != nil {
		panic(fmt.Sprintf("trustfile: encoded JSON is not valid: %v", err))
	}
	return append(text, '\n')
}
