package verifier_test

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/odexaevidence/odexa-evidence/fixtures"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/rules"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/trustfile"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/testutil/forge"
)

const origin wire.Origin = "https://news.example"

var noon = time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// history is the snapshots of one agreement, oldest first, and its whole authority.
type history struct {
	snapshots []*forge.Bundle
	revisions []*wire.Revision
}

// record plays a script, which takes a snapshot by calling export.
func record(t *testing.T, profile string, script func(p *fixtures.Provider, a *fixtures.Agreement, export func())) history {
	dir := must(os.MkdirTemp(t.TempDir(), ""))
	p := must(fixtures.NewProvider(t.Context(), dir, profile, noon))
	var h history
	script(p, p.Agree("a", fixtures.Terms{}), func() {
		path := filepath.Join(dir, fmt.Sprint(len(h.snapshots)))
		must(0, p.Export("a", path))
		h.snapshots = append(h.snapshots, forge.Load(path))
	})
	must(0, p.Close())
	h.revisions = must(trustfile.Load(filepath.Join(dir, "trust.json"))).Anchors().Origins[origin].Revisions
	return h
}

func drawHistory(t *testing.T, r *rapid.T, snapshots int) history {
	profile := rapid.SampledFrom([]string{"storage-free", "storage-paid-asset"}).Draw(r, "profile")
	return record(t, profile, func(p *fixtures.Provider, a *fixtures.Agreement, export func()) {
		var writes []*fixtures.Report
		revoked := false
		for range snapshots {
			for _, step := range rapid.SliceOfN(rapid.IntRange(0, 8), 0, 8).Draw(r, "steps") {
				p.Wait(5 * time.Minute)
				switch {
				case step == 0:
					p.Revise()
				case step == 1 && !revoked:
					a.Revoke()
					revoked = true
				case step <= 3 && !revoked:
					a.Send(a.Deliver(), a.Retrieve())
				case step == 4 || len(writes) == 0:
					writes = append(writes, a.Write("", nil))
					a.Send(writes[len(writes)-1])
				default:
					write := rapid.SampledFrom(writes).Draw(r, "write")
					claims := []*fixtures.Report{a.Write("", write), a.Start(write), a.Checkpoint(write), a.End(write)}
					a.Send(claims[step%len(claims)])
				}
			}
			p.Wait(time.Minute)
			export()
		}
	})
}

func (h history) anchors() *rules.Anchors {
	return &rules.Anchors{
		Origins:     map[wire.Origin]rules.OriginAnchors{origin: {Revisions: h.revisions}},
		Revoked:     map[wire.Bytes32]bool{},
		Compromised: map[wire.Bytes32]wire.Time{},
	}
}

func (h history) parties() []wire.Party {
	last := h.snapshots[len(h.snapshots)-1]
	return must(wire.Decode[wire.Parties](last.File(wire.PartiesPath).Data)).Parties
}

func (h history) drawKey(r *rapid.T) wire.JWK {
	var keys []wire.JWK
	for _, party := range h.parties() {
		keys = append(keys, party.JWK)
	}
	for _, service := range h.revisions[0].Body.Services {
		keys = append(keys, service.Keys[0].JWK)
	}
	return keys[rapid.IntRange(0, len(keys)-1).Draw(r, "key")]
}

// drawTime favours the whole minutes at which a history's records fall.
func drawTime(r *rapid.T, from wire.Time, minutes int) wire.Time {
	seconds := 60*rapid.IntRange(0, minutes).Draw(r, "minute") + rapid.IntRange(0, 1).Draw(r, "second")
	return from.Add(wire.Seconds(seconds))
}

// source hands over files from memory, as an archive does.
type source struct {
	files   []forge.File
	current []byte
	io.Reader
}

func (s *source) Next() (string, int64, error) {
	if len(s.files) == 0 {
		return "", 0, io.EOF
	}
	file := s.files[0]
	s.files, s.current, s.Reader = s.files[1:], file.Data, bytes.NewReader(file.Data)
	return file.Path, int64(len(file.Data)), nil
}

type skippingSource struct {
	source
	skipped int
}

func (s *skippingSource) SkipPrefix(earlier wire.Listed) bool {
	size := int(earlier.Bytes)
	if size > len(s.current) || wire.DigestOf(s.current[:size]) != earlier.Digest {
		return false
	}
	s.Reader = bytes.NewReader(s.current[size:])
	s.skipped += size
	return true
}
