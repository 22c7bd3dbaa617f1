package s3

import (
	"bytes"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/odexaevidence/odexa-evidence/internal/archive/storage"
	"github.com/odexaevidence/odexa-evidence/internal/cache"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/testutil/s3test"
)

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

// rig is a bucket with a log of made-up snapshots. Its tests are not parallel, since they set the cache folder.
type rig struct {
	*s3test.Bucket
	t   *testing.T
	ctx context.Context
}

func rigOn(t *testing.T, bucket *s3test.Bucket) rig {
	s3test.SetEnv()
	r := rig{bucket, t, t.Context()}
	r.loseCache()
	return r
}

// entriesPastFirst is the length of a log that has one checkpoint, and a few entries after it.
const entriesPastFirst = 66

// withCheckpoint returns such a log, and the checkpoint's key.
func withCheckpoint(t *testing.T, kind s3test.Kind) (rig, string) {
	if testing.Short() {
		t.Skip("slow under the race detector")
	}
	r := rigOn(t, s3test.New(kind))
	r.grow(entriesPastFirst)
	keys := r.checkpoints()
	if len(keys) != 1 {
		t.Fatalf("the checkpoints are %q", keys)
	}
	r.loseCache()
	return r, keys[0]
}

func (r rig) clone(t *testing.T) rig { return rigOn(t, r.Clone()) }

func (r rig) loseCache() { r.t.Setenv(cache.Variable, r.t.TempDir()) }

func (r rig) open() *Backend { return must(OpenToWrite(r.ctx, r.URL())) }

// grow writes some entries, as one command would.
func (r rig) grow(entries int) {
	h := r.open()
	defer h.Close()
	for range entries {
		check(h.Write(r.ctx, storage.WriteOptions{}, appendSnapshot))
	}
}

func appendSnapshot(w storage.Writer) error {
	last, err := w.Last()
	link := last.Next(wire.DigestOf(fmt.Append(nil, last.Number)))
	agreement := storage.AgreementRow{Offer: link.Snapshot}.Keyed()
	return errors.Join(err,
		w.Append(&storage.Blob{Kind: storage.ManifestBlob, Digest: link.Snapshot, Frame: link.Snapshot[:]}),
		w.Append(agreement), w.Append(storage.NewImport(link)),
		w.Append(&storage.Summary{Link: link, Header: storage.Header{AgreementRow: agreement.ID}}))
}

func (r rig) checkpoints() []string {
	return slices.DeleteFunc(r.Keys(checkpointFolder), func(key string) bool { return strings.Contains(key, "claims/") })
}

// reading is what a command found, and what it took.
type reading struct {
	rows, faults string
	// entries and checkpoints count the requests for each.
	entries, checkpoints int64
	requests, bytes      int64
}

func (r rig) read(options storage.ReadOptions) (got reading) {
	var entries, checkpoints atomic.Int64
	r.Intercept(func(w http.ResponseWriter, request *http.Request, server http.Handler) {
		if strings.Contains(request.URL.Path, logFolder) {
			entries.Add(1)
		} else if strings.Contains(request.URL.Path, checkpointFolder) {
			checkpoints.Add(1)
		}
		server.ServeHTTP(w, request)
	})
	defer r.Intercept(nil)
	r.Requests.Store(0)
	r.Downloaded.Store(0)
	h := r.open()
	defer h.Close()
	rows := must(h.Read(r.ctx, options)).(*reader)
	got.entries, got.checkpoints = entries.Load(), checkpoints.Load()
	got.requests, got.bytes = r.Requests.Load(), r.Downloaded.Load()
	got.rows = describe(rows.Reader)
	faults := rows.Damage()
	if options.Checking {
		faults = append(faults, must(rows.Inspect(storage.Quick)).Faults...)
	}
	for _, fault := range faults {
		got.faults += fmt.Sprintln(fault)
	}
	return got
}

func describe(rows storage.Reader) string {
	var all strings.Builder
	for _, table := range storage.Tables {
		check(rows.Each(table, func(row storage.Row) error {
			_, err := fmt.Fprintln(&all, storage.Fingerprint(row))
			return err
		}))
	}
	return all.String()
}

// ask reads as a question does, and audit as a check or a copy does.
func (r rig) ask() reading   { return r.read(storage.ReadOptions{}) }
func (r rig) audit() reading { return r.read(storage.ReadOptions{Checking: true}) }

// wantAgreed requires a check to be green, and a question to see the same rows. It returns the question's reading.
func (r rig) wantAgreed() reading {
	r.t.Helper()
	asked, audited := r.ask(), r.audit()
	if asked.rows != audited.rows || asked.faults+audited.faults != "" {
		r.t.Errorf("the rows differ, or a question finds %q and a check %q", asked.faults, audited.faults)
	}
	return asked
}

func packed(data []byte) []byte {
	var out bytes.Buffer
	encoder := newEncoder(&out)
	must(encoder.Write(data))
	check(encoder.Close())
	return out.Bytes()
}

func unpacked(data []byte) []byte { return must(io.ReadAll(newDecoder(bytes.NewReader(data)))) }

// edited returns a checkpoint on which some SQL has run, each text on a new connection.
func (r rig) edited(checkpoint []byte, texts ...string) []byte {
	path := filepath.Join(r.t.TempDir(), "index")
	check(os.WriteFile(path, unpacked(checkpoint), 0o600))
	for _, text := range texts {
		db := must(sql.Open("sqlite", path))
		must(db.Exec(text))
		check(db.Close())
	}
	return packed(must(os.ReadFile(path)))
}
