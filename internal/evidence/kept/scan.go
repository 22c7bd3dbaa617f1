package kept

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/dustin/go-humanize"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/files"
)

// The limits of one file.
const (
	maxBytes = 2 << 30
	maxLines = 20_000_000
	// A file with this many damaged lines is of another kind altogether.
	maxDamagedLines = 1000
)

// Tally is what a file held besides its records.
type Tally struct {
	Lines  int   // that are not blank
	Damage error // of the first line that holds no record at all
}

// Scan calls each for every intake, status and payment in a file, whose name
// may be empty. A damaged line does not stop it, so that it hides no omission.
func Scan(ctx context.Context, name string, r io.Reader, each func(*Record) error) (Tally, error) {
	return ScanSigned(ctx, name, r, func(record *Record, _ Signed) error { return each(record) })
}

// ScanSigned is [Scan] for a caller that also needs each record's signed bytes.
func ScanSigned(ctx context.Context, name string, r io.Reader, each func(*Record, Signed) error) (Tally, error) {
	var tally Tally
	damaged := 0
	input := &boundedInput{ctx: ctx, name: cmp.Or(name, "the file of kept records"), reader: r}
	err := files.Lines(input, input.name, maxBytes, func(number int, line string) error {
		tally.Lines++
		signed, err := ParseSigned(line)
		if errors.Is(err, ErrNoRecord) {
			damaged++
			if damaged == 1 {
				tally.Damage = damageAt(name, number, err)
			}
			if damaged == maxDamagedLines {
				return tally.Damage
			}
		}
		if err != nil {
			return nil
		}
		record := recordOf(signed)
		if record == nil {
			return nil
		}
		record.File, record.Line = name, number
		return each(record, signed)
	})
	return tally, err
}

func damageAt(name string, line int, cause error) error {
	if name == "" {
		return fmt.Errorf("line %d of the kept records %w", line, cause)
	}
	return fmt.Errorf("%s: line %d of the kept records %w", name, line, cause)
}

// boundedInput ends a stream of short or blank lines long before maxBytes would.
type boundedInput struct {
	ctx      context.Context
	name     string
	reader   io.Reader
	lineEnds int
}

func (b *boundedInput) Read(data []byte) (int, error) {
	if err := b.ctx.Err(); err != nil {
		return 0, err
	}
	if b.lineEnds > maxLines {
		return 0, fmt.Errorf("%s is over the limit of %s lines; check that it is the right one",
			b.name, humanize.Comma(maxLines))
	}
	n, err := b.reader.Read(data)
	b.lineEnds += max(bytes.Count(data[:n], []byte("\n")), bytes.Count(data[:n], []byte("\r")))
	if err != nil && err != io.EOF {
		err = fmt.Errorf("cannot read the kept records: %w", err)
	}
	return n, err
}

// Index holds the records of any number of files, by agreement. The zero value
// is ready. After the last Add it is safe for concurrent use.
type Index struct {
	records map[wire.ID][]*Record
	tally   Tally
	empty   []string
}

// Add reads one more file. A damaged line is no error here: see [Index.Damage].
func (x *Index) Add(ctx context.Context, name string, r io.Reader) error {
	if x.records == nil {
		x.records = map[wire.ID][]*Record{}
	}
	tally, err := Scan(ctx, name, r, func(record *Record) error {
		others := x.records[record.AgreementID]
		if len(others) > 0 && others[len(others)-1].equal(record.Header) {
			record.Header = others[len(others)-1].Header
		}
		x.records[record.AgreementID] = append(others, record)
		return nil
	})
	x.tally.Lines += tally.Lines
	if tally.Lines == 0 {
		x.empty = append(x.empty, name)
	}
	// A file that was read only in part must never pass for a whole one.
	x.tally.Damage = cmp.Or(x.tally.Damage, tally.Damage, err)
	return err
}

// Of returns the records that name an agreement id, under any binding, in the
// order read. The caller must not change them.
func (x *Index) Of(agreement wire.ID) []*Record { return x.records[agreement] }

// Agreements returns, sorted, the ids that any record names.
func (x *Index) Agreements() []wire.ID { return slices.Sorted(maps.Keys(x.records)) }

// Lines counts the lines read that are not blank.
func (x *Index) Lines() int { return x.tally.Lines }

// Damage names the first line that held no record at all, or could not be read.
func (x *Index) Damage() error { return x.tally.Damage }

// Warnings names each empty file that the lines of others would hide. Such a file is no
// error, since an agent's is empty until its first report.
func (x *Index) Warnings() (lines []string) {
	if x.tally.Lines == 0 {
		return nil
	}
	for _, name := range x.empty {
		lines = append(lines, "the kept file "+name+" is empty, so it shows no omission")
	}
	return lines
}
