package custody

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

const journalFormat = "odexa-custody-1"

// header is the first line, and ties the journal to one agreement.
type header struct {
	Format        string      `json:"format"`
	AgreementID   wire.ID     `json:"agreement_id"`
	ReceiptDigest wire.Digest `json:"receipt_digest"`
}

const (
	checksumLength = 16
	// maxLine is far above any record, so that a long run of lost bytes is not
	// taken for one unfinished append.
	maxLine = 64 << 10
)

// journal is an append-only file of lines: a checksum, a space and a JSON record.
// Each checksum covers the one before, so a line cannot be dropped or moved.
type journal struct {
	file   *os.File
	path   string
	header header

	size     int64 // the end of the last line that counts
	lines    int
	checksum []byte // of that line
}

func openJournal(f *folder, h header) (*journal, error) {
	j := &journal{path: f.path(journalFile), header: h}
	err := f.checkPrivate(j.path, 0)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	j.file, err = f.root.OpenFile(journalFile, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	return j, f.sync()
}

// encodeLine makes the line, without its line end, that follows one with that checksum.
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

// line frames body as the next line.
func (j *journal) line(body []byte) []byte { return encodeLine(j.checksum, body) }

// isNext reports whether line, without its line end, has the right checksum.
func (j *journal) isNext(line []byte) bool {
	_, sound := decodeLine(j.checksum, line)
	return sound
}

func (j *journal) advance(line []byte) {
	j.size, j.lines, j.checksum = j.size+int64(len(line))+1, j.lines+1, bytes.Clone(line[:checksumLength])
}

func (j *journal) append(body []byte) error {
	line := j.line(body)
	_, err := j.file.WriteAt(append(line, '\n'), j.size)
	if err == nil {
		err = j.file.Sync()
	}
	if err != nil {
		if j.file.Truncate(j.size) != nil {
			// A shorter line over the remains would be damage; left alone, they are a torn end.
			j.file.Close()
		}
		return fmt.Errorf("cannot write the journal: %w", err)
	}
	j.advance(line)
	return nil
}

// catchUp applies the records added since the last call, by whatever process.
func (j *journal) catchUp(apply func(*record) error) error {
	fresh, err := j.unread()
	if err != nil || len(fresh) == 0 && j.lines > 0 {
		return err
	}
	// The header is on disk before any copy, so no crash leaves copies without it.
	if j.lines == 0 && j.isTorn(fresh) && holdsCopies(filepath.Dir(j.path)) {
		return lostJournal("%s is empty or cut short, but the folder holds copies", j.path)
	}
	for len(fresh) > 0 {
		line, rest, whole := bytes.Cut(fresh, []byte("\n"))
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
	if j.lines == 0 {
		return j.append(wire.Encode(j.header))
	}
	// The last writer may have died before it synced, and its reports may now be sent.
	return j.file.Sync()
}

func (j *journal) unread() ([]byte, error) {
	held, err := j.file.Stat()
	if err != nil {
		return nil, err
	}
	named, err := os.Lstat(j.path)
	switch {
	case err != nil || !os.SameFile(held, named) || held.Size() < j.size:
		return nil, lostJournal("%s was removed, replaced or cut short while in use", j.path)
	case held.Size()-j.size > standardLimits.journalBytes:
		return nil, lostJournal("%s is over the limit of 16 MiB, so no executor wrote it", j.path)
	}
	fresh := make([]byte, held.Size()-j.size)
	if _, err = j.file.ReadAt(fresh, j.size); err != nil {
		return nil, lostJournal("%w", err)
	}
	return fresh, nil
}

// isTorn reports whether a last line with no line end is what a crash leaves of
// an append: its beginning, then perhaps zeros. Nothing was done on the strength
// of such a line. A whole record with a damaged line end is another matter.
func (j *journal) isTorn(tail []byte) bool {
	written := bytes.TrimRight(tail, "\x00")
	if j.lines == 0 {
		return len(tail) <= maxLine && bytes.HasPrefix(j.line(wire.Encode(j.header)), written)
	}
	return len(tail) <= maxLine && lineBeginning.Match(written) && !j.isNext(tail[:len(tail)-1]) && !j.isNext(written)
}

var lineBeginning = regexp.MustCompile(`^([0-9a-f]{0,16}|[0-9a-f]{16} (\{[^\x00-\x1f]*)?)$`)

func (j *journal) damaged() error {
	cause := "is damaged, or an editor has added or changed lines"
	if j.lines == 0 {
		cause = "is damaged, is no custody journal, or was saved by an editor (with a byte order mark, CRLF line ends or as UTF-16)"
	}
	return lostJournal("%s %s: line %d fails its checksum, and nothing was changed", j.path, cause, j.lines+1)
}

// unattended belongs in every refusal of a journal.
const unattended = "Until this is put right, no end is reported, and `custody run` and `tick` delete only the copies whose deadlines can still be read"

const purgeAdvice = "`odexa-evidence custody purge` deletes every copy now, and an auditor will find end_missing"

func lostJournal(format string, args ...any) error {
	return fmt.Errorf(format+". "+unattended+". Put an exact copy of the journal back. With no backup, use a new folder; "+purgeAdvice, args...)
}

func (j *journal) read(body []byte, apply func(*record) error) error {
	if j.lines == 0 {
		return j.checkHeader(body)
	}
	r, err := wire.Decode[record](body)
	if err == nil {
		err = apply(r)
	}
	if err != nil {
		return lostJournal("%s has a record at line %d that this release cannot follow: %w", j.path, j.lines+1, err)
	}
	return nil
}

func (j *journal) checkHeader(body []byte) error {
	found, _ := wire.Decode[header](body)
	found = cmp.Or(found, new(header))
	switch {
	case found.Format != journalFormat:
		return fmt.Errorf("%s does not have the format %s; use the release that wrote it. %s", j.path, journalFormat, unattended)
	case *found != j.header:
		return fmt.Errorf("%s belongs to agreement %q, not %q; give each agreement its own custody folder", j.path, found.AgreementID, j.header.AgreementID)
	}
	return nil
}
