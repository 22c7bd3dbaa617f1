package s3

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/klauspost/compress/zstd"
	"github.com/tinylib/msgp/msgp"

	"github.com/odexaevidence/odexa-evidence/internal/archive/storage"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// This file is the stored format, which docs/bucket.md describes.
const (
	formatName = "odexa-bucket-2"
	// firstFormatName is laid out the same, and has fewer tables. A log may hold entries of both.
	firstFormatName = "odexa-bucket-1"

	logFolder   = "log/"
	packFolder  = "packs/"
	probePrefix = "probes/"
	// checkpointFolder has the index's version in its name, so that no release meets another's checkpoints.
	checkpointFolder = "checkpoints/" + cacheVersion + "/"

	// maxEntryBytes is many times the largest write, which stamps a million snapshots.
	maxEntryBytes = 1 << 30
)

func numberedKey(folder string, number int64) string { return fmt.Sprintf("%s%012d", folder, number) }

// numberIn undoes [numberedKey], and returns 0 for any other key.
func numberIn(folder, key string) int64 {
	number, _ := strconv.ParseInt(strings.TrimPrefix(key, folder), 10, 64)
	if number < 1 || numberedKey(folder, number) != key {
		return 0
	}
	return number
}

func entryKey(number int64) string { return numberedKey(logFolder, number) }

// entryNumber returns 0 for a key that is not an entry's.
func entryNumber(key string) int64 { return numberIn(logFolder, key) }

// claimKey names the right to write, on one day, the checkpoint that follows another.
func claimKey(after int64, now time.Time) string {
	return numberedKey(checkpointFolder+"claims/", after) + "-" + now.UTC().Format(time.DateOnly)
}

func newEncoder(w io.Writer) *zstd.Encoder {
	// These options are valid, and nothing else can make it fail.
	encoder, _ := zstd.NewWriter(w, zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(1<<20),
		zstd.WithEncoderLevel(zstd.SpeedFastest))
	return encoder
}

func newDecoder(r io.Reader) *zstd.Decoder {
	decoder, _ := zstd.NewReader(r, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(8<<20))
	return decoder
}

// header starts an entry of the log.
type header struct {
	Number   int64       `json:"number"`
	Previous wire.Digest `json:"previous"` // the checksum of the entry before
	// Nonce lets a writer tell its own entry from a rival's with the same rows.
	Nonce string `json:"nonce"`
	Packs []pack `json:"packs"`
}

// pack is an object that holds blobs.
type pack struct {
	Digest wire.Digest `json:"digest"`
	Size   int64       `json:"size"`
	// Front is how many bytes come before the first blob of a file.
	Front int64 `json:"front"`
	// ETag lets a listing vouch for the pack. Another only means that it must be read.
	ETag string `json:"etag"`
}

func (p pack) key() string { return packFolder + p.Digest.Hex() }

// encodeEntry takes rows from a [rowFrame].
func encodeEntry(h header, frame []byte) (data []byte, checksum wire.Digest) {
	data = fmt.Appendf(nil, "%s\n%s\n%s", formatName, wire.Encode(h), frame)
	checksum = wire.DigestOf(data)
	return append(data, checksum[:]...), checksum
}

var (
	errMalformed  = errors.New("malformed")
	anyFormatName = regexp.MustCompile(`^odexa-bucket-[1-9][0-9]*$`)
)

// decodeEntry returns [errMalformed] for damage.
func decodeEntry(data []byte) (h header, frames []byte, checksum wire.Digest, err error) {
	end := max(len(data)-len(checksum), 0)
	checksum = wire.DigestOf(data[:end])
	if !bytes.Equal(checksum[:], data[end:]) {
		return h, nil, checksum, errMalformed
	}
	format, rest, _ := bytes.Cut(data[:end], []byte("\n"))
	line, frames, _ := bytes.Cut(rest, []byte("\n"))
	isKnown := string(format) == formatName || string(format) == firstFormatName
	if !isKnown && anyFormatName.Match(format) {
		return h, nil, checksum,
			fmt.Errorf("has the newer format %s, and this release reads up to %s; use a newer release", format, formatName)
	}
	if !isKnown || json.Unmarshal(line, &h) != nil {
		return h, nil, checksum, errMalformed
	}
	return h, frames, checksum, nil
}

// appendValues appends a MessagePack array of what [storage.Columns] gives.
func appendValues(out []byte, values []any) []byte {
	out, _ = msgp.AppendIntf(out, values) // which knows all those types
	return out
}

// valuesOf returns nil unless data is exactly one array.
func valuesOf(data []byte) []any {
	decoded, rest, err := msgp.ReadIntfBytes(data)
	if err != nil || len(rest) > 0 {
		return nil
	}
	values, _ := decoded.([]any)
	return values
}

// rowFrame compresses rows as they come.
type rowFrame struct {
	frame   bytes.Buffer
	encoder *zstd.Encoder
	scratch []byte
}

func (f *rowFrame) add(row storage.Row) error {
	if f.encoder == nil {
		f.encoder = newEncoder(&f.frame)
	}
	f.scratch = appendValues(msgp.AppendString(f.scratch[:0], string(row.Table())), storage.Columns(row))
	_, err := f.encoder.Write(f.scratch)
	return err
}

func (f *rowFrame) isEmpty() bool { return f.encoder == nil }

func (f *rowFrame) finish() ([]byte, error) {
	if f.isEmpty() {
		return nil, nil
	}
	err := f.encoder.Close()
	return f.frame.Bytes(), err
}

// rowDecoder reads the rows of one entry after another.
type rowDecoder struct {
	frames *zstd.Decoder
	values *msgp.Reader
}

func newRowDecoder() rowDecoder {
	frames := newDecoder(nil)
	return rowDecoder{frames, msgp.NewReaderSize(frames, 64<<10)}
}

// each returns [errMalformed] for damage.
func (d rowDecoder) each(frames []byte, each func(storage.Row) error) error {
	if err := d.frames.Reset(bytes.NewReader(frames)); err != nil {
		return errMalformed
	}
	d.values.Reset(d.frames)
	d.values.SetMaxElements(wire.MaxSegmentBytes)
	d.values.SetMaxStringLength(wire.MaxSegmentBytes)
	for {
		if _, err := d.values.NextType(); err == io.EOF {
			return nil
		}
		row := d.next()
		if row == nil {
			return errMalformed
		}
		if err := each(row); err != nil {
			return err
		}
	}
}

func (d rowDecoder) next() storage.Row {
	table, err := d.values.ReadString()
	if err != nil {
		return nil
	}
	decoded, err := d.values.ReadIntf()
	columns, _ := decoded.([]any)
	row := storage.Table(table).New()
	if err != nil || row.Table() != storage.Table(table) || !storage.Fill(row, columns) {
		return nil
	}
	return row
}

// address is where a blob lies. In the log it replaces the blob's frame.
type address struct {
	entry, pack    int64 // the pack's place in that entry's header
	offset, length int64
	agreement      int64 // the hash of the one that brought the blob, or 0
}

// isPacked reports whether a kind of blob goes into packs. Trust inputs stay in the log, since every
// listing needs them all.
func isPacked(kind storage.BlobKind) bool { return kind != storage.TrustInputsBlob }

// stub is a blob as the log has it.
func stub(blob storage.Blob, at address) *storage.Blob {
	blob.Frame = appendValues(nil, []any{at.entry, at.pack, at.offset, at.length, at.agreement})
	blob.Envelope = ""
	return &blob
}

// addressOf returns the zero address, which no pack has, for a malformed stub.
func addressOf(stub *storage.Blob) (at address) {
	values := valuesOf(stub.Frame)
	fields := []*int64{&at.entry, &at.pack, &at.offset, &at.length, &at.agreement}
	if len(values) != len(fields) {
		return address{}
	}
	for i, field := range fields {
		*field, _ = values[i].(int64)
	}
	return at
}

// encodeBlob returns a blob as a pack holds it. It leaves out the id, so that a write which is tried again
// makes the same packs.
func encodeBlob(blob storage.Blob) []byte {
	blob.ID = 0
	return appendValues(nil, storage.WithChecksum(&blob))
}

// decodeBlob returns nil unless data is the blob that a stub means.
func decodeBlob(stub *storage.Blob, data []byte) *storage.Blob {
	blob := new(storage.Blob)
	if !storage.FillIfUnchanged(blob, valuesOf(data)) || blob.Kind != stub.Kind || blob.Digest != stub.Digest ||
		blob.Base != stub.Base {
		return nil
	}
	blob.ID = stub.ID
	return blob
}
