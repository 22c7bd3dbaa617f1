// Package packsums finds the packs in a folder or a zip, and holds each one's files
// against its SHA256SUMS. The list is not signed: it shows that a pack is whole only
// to a reader who has confirmed the list's digest.
package packsums

import (
	"archive/zip"
	"bytes"
	"cmp"
	"compress/flate"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"path"
	"regexp"
	"slices"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/files"
)

// maxSumsBytes is enough for a million files.
const maxSumsBytes = 160 << 20

// Unsigned is what a reader must be told beside [Result.Digest].
const Unsigned = SumsFile + " is not signed, so whoever changes a pack can change it too. " +
	"Confirm its digest with whoever made the pack."

// Result says how a pack differs from its list. The names are sorted.
type Result struct {
	// Digest is that of the list, or nil if the list is missing.
	Digest   *wire.Digest `json:"sums_digest"`
	Listed   int          `json:"listed"`
	Missing  []string     `json:"missing"`
	Changed  []string     `json:"changed"`
	Unlisted []string     `json:"unlisted"`
}

// Matches says that the pack has exactly the files of its list.
func (r Result) Matches() bool { return len(r.Missing)+len(r.Changed)+len(r.Unlisted) == 0 }

// Lines names each file that differs.
func (r Result) Lines() (lines []string) {
	add := func(how string, names []string) {
		for _, name := range names {
			lines = append(lines, how+": "+name)
		}
	}
	add("missing", r.Missing)
	add("changed", r.Changed)
	add("unlisted", r.Unlisted)
	return lines
}

// Check compares the pack with its list. An error means that it could not be read.
func (p Pack) Check(ctx context.Context) (Result, error) {
	text, err := p.Read(SumsFile, maxSumsBytes)
	if errors.Is(err, fs.ErrNotExist) {
		return Result{Missing: []string{SumsFile}}, nil
	}
	if err != nil {
		return Result{}, fmt.Errorf("cannot read %s: %w", SumsFile, err)
	}
	sums, err := parseSums(text)
	if err != nil {
		return Result{}, err
	}
	result := Result{Digest: new(wire.DigestOf(text)), Listed: len(sums)}
	for _, file := range p.Files {
		if err := ctx.Err(); err != nil {
			return Result{}, err
		}
		want, listed := sums[file.Path]
		delete(sums, file.Path)
		if !listed {
			if file.Path != SumsFile {
				result.Unlisted = append(result.Unlisted, file.Path)
			}
			continue
		}
		got, err := file.Digest()
		if err != nil && !isDamage(err) {
			return Result{}, fmt.Errorf("cannot read %s: %w", file.Path, err)
		}
		if err != nil || got != want {
			result.Changed = append(result.Changed, file.Path)
		}
	}
	result.Missing = slices.Sorted(maps.Keys(sums))
	slices.Sort(result.Changed)
	slices.Sort(result.Unlisted)
	return result, nil
}

// isDamage is true of an error that comes from the file, and not from the machine.
func isDamage(err error) bool {
	_, corrupt := errors.AsType[flate.CorruptInputError](err)
	kinds := []error{errNotRegular, zip.ErrChecksum, zip.ErrFormat, io.ErrUnexpectedEOF}
	return corrupt || slices.ContainsFunc(kinds, func(kind error) bool { return errors.Is(err, kind) })
}

// Sums returns the list for the files in a folder, as `sha256sum -c` reads it.
func Sums(folder fs.FS) (text []byte, err error) {
	list, err := List(folder)
	for _, file := range list {
		digest, failure := file.Digest()
		text, err = fmt.Appendf(text, "%x  %s\n", digest[:], file.Path), cmp.Or(err, failure)
	}
	return text, err
}

// sumsLine is a line that sha256sum writes. The star is its mark for binary mode.
var sumsLine = regexp.MustCompile(`^([[:xdigit:]]{64})\s+\*?(.+)$`)

func parseSums(text []byte) (map[string]wire.Digest, error) {
	sums := map[string]wire.Digest{}
	err := files.Lines(bytes.NewReader(text), SumsFile, maxSumsBytes, func(number int, line string) error {
		parts := sumsLine.FindStringSubmatch(line)
		if parts == nil {
			return fmt.Errorf("%s, line %d: it is not a SHA-256 digest and a name; get the pack again",
				SumsFile, number)
		}
		var digest wire.Digest
		hex.Decode(digest[:], []byte(parts[1])) // the pattern lets only hex through
		name := path.Clean(parts[2])
		if earlier, repeated := sums[name]; repeated && earlier != digest {
			return fmt.Errorf("%s, line %d: it gives a file a second digest; get the pack again", SumsFile, number)
		}
		sums[name] = digest
		return nil
	})
	return sums, err
}
