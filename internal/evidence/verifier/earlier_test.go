package verifier_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/odexaevidence/odexa-evidence/fixtures"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/claims"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/sealed"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/verifier"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/testutil/forge"
	"github.com/odexaevidence/odexa-evidence/internal/testutil/rounds"
	"github.com/odexaevidence/odexa-evidence/internal/testutil/seeded"
	"github.com/odexaevidence/odexa-evidence/metrics"
	"github.com/odexaevidence/odexa-evidence/verify"
)

// outcome is all that a caller can learn from a run, as text.
func outcome(facts *claims.Facts, err error) string {
	if faults, ok := errors.AsType[wire.Faults](err); ok {
		return string(must(json.Marshal(faults)))
	}
	evidence := new(verify.Evidence)
	sealed.Fill(evidence, must(facts, err))
	inputs, dates := facts.TrustInputs()
	return string(must(json.Marshal([]any{
		must(metrics.Of(evidence, time.Time{})), evidence.Summary(), evidence.Dating(), inputs, dates,
		facts.AgreementState, facts.Payments, facts.Statuses, facts.Withdrawn, facts.TermsText, facts.ViewAt(dates.SnapshotAt).Copies,
	})))
}

// after goes on from an earlier run, if there is one.
func after(earlier *claims.Facts, src verifier.Source) verifier.Source {
	if earlier == nil {
		return src
	}
	return verifier.Resume(src, func(*wire.Manifest) *verifier.State { return verifier.StateOf(earlier) })
}

// spoil changes a snapshot as a dishonest provider might, and signs it again.
func spoil(r *rapid.T, b *forge.Bundle) {
	file := &b.Files[len(b.Files)-1-rapid.IntRange(0, len(b.Files)-1).Draw(r, "file from the end")]
	lines := slices.Collect(bytes.Lines(file.Data))
	line := rapid.IntRange(0, len(lines)-1).Draw(r, "line")
	switch rapid.IntRange(0, 7).Draw(r, "change") {
	case 0:
		b.Remove(file.Path)
	case 1:
		file.Data = bytes.Join(slices.Delete(lines, line, line+1), nil)
	case 2:
		file.Data = bytes.Join(append(lines, lines[line]), nil)
	case 3:
		file.Data = bytes.Join(lines[:line+1], nil)
	case 4:
		file.Data = append(slices.Clone(file.Data), "{}"...)
	case 5:
		b.Manifest.SnapshotAt -= wire.Time(60 * rapid.IntRange(1, 30).Draw(r, "minutes"))
	case 6:
		file.Data = slices.Clone(file.Data)
		file.Data[len(file.Data)*rapid.IntRange(0, 99).Draw(r, "percent")/100] ^= 1
	case 7:
		file.Data = bytes.ToUpper(file.Data)
		return // the manifest still lists the true digest
	}
	b.Relist()
}

func TestAnEarlierSnapshotNeverChangesTheResult(t *testing.T) {
	seeded.Check(t, rounds.Of(6, 30), func(r *rapid.T) {
		h := drawHistory(t, r, 3)
		anchors := h.anchors()
		if rapid.Bool().Draw(r, "a key is compromised") {
			anchors.Compromised[h.drawKey(r).Thumbprint()] = drawTime(r, wire.TimeOf(noon), 100)
		}
		batch := verifier.NewBatch()
		var earlier *claims.Facts
		for range 16 {
			b := h.snapshots[rapid.IntRange(0, len(h.snapshots)-1).Draw(r, "snapshot")].Clone()
			if rapid.Bool().Draw(r, "spoiled") {
				spoil(r, b)
			}
			files := b.All()
			want := outcome(verifier.Run(t.Context(), &source{files: files}, verifier.Config{Anchors: anchors}))
			for _, src := range []verifier.Source{&source{files: files}, &skippingSource{source: source{files: files}}} {
				facts, err := verifier.Run(t.Context(), after(earlier, src), verifier.Config{Anchors: anchors, Batch: batch})
				if got := outcome(facts, err); got != want {
					r.Fatalf("from a %T:\ngot  %s\nwant %s", src, got, want)
				}
				if _, skips := src.(verifier.PrefixSkipper); skips && err == nil {
					earlier = facts
				}
			}
		}
	})
}

func TestOnlyNewLinesAreReadAcrossTheEndOfASegment(t *testing.T) {
	t.Parallel()
	h := record(t, "storage-free", func(p *fixtures.Provider, a *fixtures.Agreement, export func()) {
		write := a.Write("root", nil)
		a.Send(write, a.Start(write))
		growth := []int{wire.SegmentLines - 3, 3} // across the end
		if rounds.Full() {
			growth = []int{wire.SegmentLines - 4, 1, 3, 1} // and before and after it
		}
		for _, reports := range growth {
			p.Wait(time.Minute)
			for range reports {
				a.Send(a.Checkpoint(write))
			}
			export()
		}
	})
	anchors := h.anchors()
	var earlier *claims.Facts
	earlierBytes := 0
	for i, b := range h.snapshots {
		files := b.All()
		src := &skippingSource{source: source{files: files}}
		facts, err := verifier.Run(t.Context(), after(earlier, src), verifier.Config{Anchors: anchors})
		want := outcome(verifier.Run(t.Context(), &source{files: files}, verifier.Config{Anchors: anchors}))
		if got := outcome(facts, err); err != nil || got != want {
			t.Fatalf("snapshot %d:\ngot  %s\nwant %s", i, got, want)
		}
		if src.skipped != earlierBytes {
			t.Errorf("snapshot %d: skipped %d bytes, want all %d of the one before", i, src.skipped, earlierBytes)
		}
		earlier, earlierBytes = facts, 0
		for _, file := range b.Files {
			earlierBytes += len(file.Data)
		}
	}
}
