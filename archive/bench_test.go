//go:build unix

package archive

import (
	"crypto/ecdsa"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/odexaevidence/odexa-evidence/bundle"
	"github.com/odexaevidence/odexa-evidence/fixtures"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/sealed"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/verifier"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/keyfile"
	"github.com/odexaevidence/odexa-evidence/verify"
)

// stopwatch adds up seconds. On a busy machine only the CPU time means much.
type stopwatch struct{ wall, cpu float64 }

func (s *stopwatch) time(do func()) {
	cpu := func() float64 {
		var used syscall.Rusage
		syscall.Getrusage(syscall.RUSAGE_SELF, &used) // fails only on a bad argument
		return time.Duration(used.Utime.Nano() + used.Stime.Nano()).Seconds()
	}
	start, before := time.Now(), cpu()
	do()
	s.wall, s.cpu = s.wall+time.Since(start).Seconds(), s.cpu+cpu()-before
}

func (s *stopwatch) report(b *testing.B, name string) {
	b.ReportMetric(s.wall*1000/float64(b.N), name+"-ms")
	b.ReportMetric(s.cpu*1000/float64(b.N), name+"-cpu-ms")
}

// BenchmarkThirtySnapshots grows an agreement to 100,000 reports. It gives the
// archive's size over the last bundle's, and a check's time over a verification's.
func BenchmarkThirtySnapshots(b *testing.B) {
	const snapshots, copies = 30, 25_000
	w := newWorld(b, "storage-free", march)
	a := w.Agree("one", fixtures.Terms{})
	for range copies {
		write := a.Write("", nil)
		a.Send(write, a.Start(write), a.Checkpoint(write))
		w.Wait(time.Second)
		a.Send(a.End(write))
	}
	w.Wait(time.Hour)
	last := w.export("one")
	f := newFile(b, w.roots())
	f.addGrowing(last, must(keyfile.Private(filepath.Join(w.dir, "service.pem"))), snapshots)
	var verifying, checking stopwatch
	for b.Loop() {
		verifying.time(func() {
			src := must(bundle.Open(last))
			defer src.Close()
			must(verify.Bundle(b.Context(), src, f.roots, verify.Options{}))
		})
		checking.time(func() { f.wantSound(snapshots, "") })
	}
	b.ReportMetric(float64(must(os.Stat(f.path)).Size())/float64(must(os.Stat(last)).Size()), "archive/bundle")
	b.ReportMetric(checking.wall/verifying.wall, "check/verify")
	verifying.report(b, "verify")
	checking.report(b, "check")
}

// addGrowing imports snapshots that grow evenly into a bundle whose only log is
// its reports. The rows are those of ordinary imports, but the segments that two
// snapshots share are verified once, which takes a fifteenth of the time.
func (f file) addGrowing(last string, key *ecdsa.PrivateKey, snapshots int) {
	whole := must(bundle.Open(last))
	defer whole.Close()
	members := contents(whole)
	final := must(wire.ParseSigned[wire.Manifest](members[1]))
	firstLog := slices.Index(members, wire.Reports.Path(1))
	var lines []string
	for segment := range slices.Chunk(members[firstLog:], 2) {
		lines = slices.AppendSeq(lines, strings.Lines(segment[1]))
	}
	config := verifier.Config{Anchors: sealed.Open(f.roots)}
	for n := 1; n <= snapshots; n++ {
		manifest, files := *final.Body, slices.Clone(members[:firstLog])
		manifest.SnapshotAt, manifest.Members = manifest.SnapshotAt.Add(wire.Seconds(n-snapshots)), slices.Clone(manifest.Members[:firstLog/2-1])
		for i, segment := range slices.Collect(slices.Chunk(lines[:n*len(lines)/snapshots], wire.SegmentLines)) {
			text := strings.Join(segment, "")
			files, manifest.Members = append(files, wire.Reports.Path(i+1), text), append(manifest.Members, wire.List(wire.Reports.Path(i+1), []byte(text)))
		}
		files[1] = must(wire.Signer{Kid: final.Kid, Key: key}.SignPayload(wire.KindManifest, wire.Encode(manifest)))
		spooled, evidence := must(newSpool(&inMemory{files: files}, filepath.Dir(f.path))), new(verify.Evidence)
		config.Earlier = must(verifier.Run(f.t.Context(), spooled, config))
		sealed.Fill(evidence, config.Earlier)
		ok(f.t, f.use(func(a *Archive) error {
			_, err := a.accept(f.t.Context(), evidence, spooled, nil, false)
			return err
		}))
		spooled.close()
	}
}

// inMemory is a source of what contents returns.
type inMemory struct {
	strings.Reader
	files []string
}

func (m *inMemory) Next() (path string, size int64, err error) {
	if len(m.files) == 0 {
		return "", 0, io.EOF
	}
	m.Reset(m.files[1])
	path, m.files = m.files[0], m.files[2:]
	return path, m.Size(), nil
}

// BenchmarkImportAmongOthers opens an archive of 1,000 agreements and one of
// 10,000, and imports the same new snapshot into each. They take turns, so that
// a busy machine slows both alike.
func BenchmarkImportAmongOthers(b *testing.B) {
	w := newWorld(b, "storage-free", march)
	next := func() string {
		id := fmt.Sprint("agreement-", len(w.bundles))
		a := w.Agree(id, fixtures.Terms{})
		a.Send(a.Retrieve())
		return w.export(id)
	}
	first := next()
	large := newFile(b, w.roots(), first)
	large.pad(999)
	small := large.clone(b)
	large.pad(9_000)
	var inSmall, inLarge stopwatch
	for b.Loop() {
		path := next()
		inSmall.time(func() { small.add(path) })
		inLarge.time(func() { large.add(path) })
	}
	inSmall.report(b, "among-1000")
	inLarge.report(b, "among-10000")
}

// pad adds the rows of more agreements, chained, sealed and of the usual sizes,
// but with random bytes for files. An import must not look at them.
func (f file) pad(agreements int) {
	const ownFiles, fileBytes = 6, 700
	ok(f.t, f.use(func(a *Archive) error {
		return a.write(f.t.Context(), func(w *writer) error {
			entries := must(w.catalog()).entries
			row := *entries[len(entries)-1].summary
			for range agreements {
				for range ownFiles {
					data := make([]byte, fileBytes)
					rand.Read(data)
					row.offer = wire.DigestOf(data)
					ok(f.t, w.append(&blobRow{blobKey: blobKey{memberBlob, row.offer}, zstd: data}))
				}
				row.link, row.agreement = row.next(wire.DigestOf(row.offer[:])), rand.Text()
				ok(f.t, errors.Join(w.append(&importRow{link: row.link}), w.append(&row)))
			}
			return nil
		})
	}))
}
