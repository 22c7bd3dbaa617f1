// Package journal is the files in which a custody folder records its copies: the journal itself and the schedule.
// docs/custody.md, "The folder", has their formats.
package journal

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"os"
	"regexp"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// Header is the first line, and ties the journal to one agreement.
type Header struct {
	Format        string      `json:"format"`
	AgreementID   wire.ID     `json:"agreement_id"`
	ReceiptDigest wire.Digest `json:"receipt_digest"`
}

const (
	// File is the journal's name in a custody folder, and LockFile that of the lock which its writer holds.
	File, LockFile = "journal", "lock"
	journalFormat  = "odexa-custody-1"
	// MaxBytes is the size of the largest journal.
	MaxBytes       = 16 << 20
	checksumLength = 16
	// maxLine is far above any record, so that a long run of lost bytes is not taken for one unfinished append.
	maxLine = 64 << 10
)

// Journal is an append-only file of lines: a checksum, a space and a JSON record. Each checksum covers the one before,
// so a line cannot be dropped or moved.
type Journal struct {
	file   *os.File
	path   string
	header Header
	// holdsCopies reports whether the folder has the file of any copy.
	holdsCopies func() bool
	// follows says that the journal is only read, without its lock.
	follows bool

	size     int64 // the end of the last line that counts
	lines    int
	checksum []byte // of that line
}

// New takes over an open file, whose name is path. [Journal.CatchUp] reads it, or begins it with the header.
func New(file *os.File, path string, header Header, holdsCopies func() bool) *Journal {
	return &Journal{file: file, path: path, header: header, holdsCopies: holdsCopies}
}

// Follow opens a journal that another process may be writing. [Journal.CatchUp] then changes nothing, and stops before
// a line that is not yet whole.
func Follow(path string, header Header) (*Journal, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	return &Journal{file: file, path: path, header: header, holdsCopies: func() bool { return false }, follows: true}, nil
}

// Size returns the bytes of the lines read or written so far.
func (j *Journal) Size() int64 { return j.size }

// Close closes the file.
func (j *Journal) Close() error { return j.file.Close() }

// encodeLine returns the line, without its line end, that follows one with that checksum.
func encodeLine(previous, body []byte) []byte {
	hash := sha256.New()
	hash.Write(previous)
	hash.Write(body)
	return append(append(hex.AppendEncode(nil, hash.Sum(nil)[:checksumLength/2]), ' '), body...)
}

func decodeLine(previous, line []byte) (body []byte, sound bool) {
	if len(line) <= checksumLength {
		return nil, false
	}
	body = line[checksumLength+1:]
	return body, bytes.Equal(line, encodeLine(previous, body))
}

// isNext reports whether line, without its line end, has the right checksum.
func (j *Journal) isNext(line []byte) bool {
	_, sound := decodeLine(j.checksum, line)
	return sound
}

func (j *Journal) advance(line []byte) {
	j.size, j.lines, j.checksum = j.size+int64(len(line))+1, j.lines+1, bytes.Clone(line[:checksumLength])
}

// Append makes records durable.
func (j *Journal) Append(records ...Record) error {
	var bodies [][]byte
	for _, r := range records {
		bodies = append(bodies, wire.Encode(r))
	}
	return j.append(bodies, true)
}

func (j *Journal) append(bodies [][]byte, sync bool) error {
	var text []byte
	checksum := j.checksum
	for _, body := range bodies {
		line := encodeLine(checksum, body)
		text, checksum = append(append(text, line...), '\n'), line[:checksumLength]
	}
	_, err := j.file.WriteAt(text, j.size)
	if err == nil && sync {
		err = j.file.Sync()
	}
	if err != nil {
		if j.file.Truncate(j.size) != nil {
			// A shorter line over the partial one would be damage. Left alone, it is only a torn end.
			j.file.Close()
		}
		return fmt.Errorf("cannot write the journal: %w", err)
	}
	for line := range bytes.Lines(text) {
		j.advance(line[:len(line)-1])
	}
	return nil
}

// CatchUp applies the records added since the last call, by whatever process.
func (j *Journal) CatchUp(apply func(*Record) error) error {
	fresh, err := j.unread()
	if err != nil || len(fresh) == 0 && j.lines > 0 {
		return err
	}
	// The header is on disk before any copy, so no crash leaves copies without it.
	if j.lines == 0 && j.isTorn(fresh) && j.holdsCopies() {
		return Lost("%s is empty or cut short, but the folder holds copies", j.path)
	}
	for len(fresh) > 0 {
		line, rest, whole := bytes.Cut(fresh, []byte("\n"))
		if j.follows && !whole {
			break
		}
		if !j.isNext(line) {
			if whole || !j.isTorn(line) {
				return j.damaged()
			}
			if err := j.file.Truncate(j.size); err != nil {
				return err
			}
			break
		}
		if err := j.read(line[checksumLength+1:], apply); err != nil {
			return err
		}
		if !whole {
			if _, err := j.file.WriteAt([]byte("\n"), j.size+int64(len(line))); err != nil {
				return err
			}
		}
		j.advance(line)
		fresh = rest
	}
	if j.follows {
		return nil
	}
	if j.lines == 0 {
		// Nothing rests on the header until the first record, which makes both durable.
		return j.append([][]byte{wire.Encode(j.header)}, false)
	}
	// The last writer may have died before it synced, and its reports may now be sent.
	return j.file.Sync()
}

func (j *Journal) unread() ([]byte, error) {
	held, err := j.file.Stat()
	if err != nil {
		return nil, err
	}
	named, err := os.Lstat(j.path)
	switch {
	case err != nil || !os.SameFile(held, named) || held.Size() < j.size:
		return nil, Lost("%s was removed, replaced or cut short while in use", j.path)
	case held.Size()-j.size > MaxBytes:
		return nil, Lost("%s is over the limit of 16 MiB, so no executor wrote it", j.path)
	}
	fresh := make([]byte, held.Size()-j.size)
	if _, err = j.file.ReadAt(fresh, j.size); err != nil {
		return nil, Lost("%w", err)
	}
	return fresh, nil
}

// isTorn reports whether a last line with no line end is what a crash leaves of an append: its beginning, then perhaps
// zeros. Nothing was done because of such a line. A whole record with a damaged line end is not torn, but damaged.
func (j *Journal) isTorn(tail []byte) bool {
	written := bytes.TrimRight(tail, "\x00")
	if j.lines == 0 {
		return len(tail) <= maxLine && bytes.HasPrefix(encodeLine(nil, wire.Encode(j.header)), written)
	}
	return len(tail) <= maxLine && lineBeginning.Match(written) && !j.isNext(tail[:len(tail)-1]) && !j.isNext(written)
}

var lineBeginning = regexp.MustCompile(`^([0-9a-f]{0,16}|[0-9a-f]{16} (\{[^\x00-\x1f]*)?)$`)

func (j *Journal) damaged() error {
	cause := "is damaged, or an editor has added or changed lines"
	if j.lines == 0 {
		cause = "is damaged, is no custody journal, or was saved by an editor (with a byte order mark, " +
			"CRLF line ends or as UTF-16)"
	}
	return Lost("%s %s: line %d fails its checksum, and nothing was changed", j.path, cause, j.lines+1)
}

// Consequence ends every refusal of a journal.
const Consequence = "Until this is put right, no end is reported, " +
	"and `custody run` and `tick` delete only the copies whose deadlines can still be read"

const purgeAdvice = "`odexa-evidence custody purge` deletes every copy now, and an auditor will find end_missing"

// Lost returns the error for a journal that is missing or damaged, with what to do about it.
func Lost(format string, args ...any) error {
	const advice = "Put an exact copy of the journal back. With no backup, use a new folder; " + purgeAdvice
	return fmt.Errorf(format+". "+Consequence+". "+advice, args...)
}

func (j *Journal) read(body []byte, apply func(*Record) error) error {
	if j.lines == 0 {
		return j.checkHeader(body)
	}
	r, err := wire.Decode[Record](body)
	if err == nil {
		err = apply(r)
	}
	if err != nil {
		return Lost("%s has a record at line %d that this release cannot follow: %w", j.path, j.lines+1, err)
	}
	return nil
}

func (j *Journal) checkHeader(body []byte) error {
	found, _ := wire.Decode[Header](body)
	found = cmp.Or(found, new(Header))
	switch {
	case found.Format != journalFormat:
		return fmt.Errorf("%s does not have the format %s; use the release that wrote it. %s",
			j.path, journalFormat, Consequence)
	case *found != j.header:
		return fmt.Errorf("%s belongs to agreement %q, not %q; give each agreement its own custody folder",
			j.path, found.AgreementID, j.header.AgreementID)
	}
	return nil
}
