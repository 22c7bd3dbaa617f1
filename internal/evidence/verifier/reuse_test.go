package verifier_test

import (
	"errors"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/odexaevidence/odexa-evidence/fixtures"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/claims"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/sealed"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/verifier"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/testutil/forge"
	"github.com/odexaevidence/odexa-evidence/trust"
)

// Sharing an earlier snapshot's segments must never change a result.
func TestReusedSegmentsGiveWhatAFreshRunGives(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	p, err := fixtures.NewProvider(t.Context(), dir, "storage-free", time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC))
	if err != nil {
		t.Fatal(err)
	}
	a := p.Agree("a", fixtures.Terms{})
	root := a.Write("root", nil)
	p.Wait(time.Minute)
	a.Send(a.Deliver(), a.Write("child", root)) // its parent arrives in the second segment
	for range wire.SegmentLines - 2 {
		a.Send(a.Retrieve())
	}
	a.Send(root)
	err = p.Export("a", filepath.Join(dir, "first"))
	a.Send(a.Start(root))
	if err := errors.Join(err, p.Export("a", filepath.Join(dir, "second")), p.Close()); err != nil {
		t.Fatal(err)
	}
	roots, err := trust.Load(filepath.Join(dir, "trust.json"))
	if err != nil {
		t.Fatal(err)
	}
	run := func(b *forge.Bundle, earlier *claims.Facts) (*claims.Facts, error) {
		return verifier.Run(t.Context(), after(earlier, &source{files: b.All()}), verifier.Config{Anchors: sealed.Open(roots)})
	}
	earlier, err := run(forge.Load(filepath.Join(dir, "first")), nil)
	if err != nil {
		t.Fatal(err)
	}

	second := forge.Load(filepath.Join(dir, "second"))
	reused, err := run(second, earlier)
	if err != nil || reused.Reports.Segments[0] != earlier.Reports.Segments[0] || reused.Reports.Segments[1] == earlier.Reports.Segments[1] {
		t.Fatalf("only the first segment should be shared: %v", err)
	}
	fresh, _ := run(second, nil)
	if at := fresh.Manifest.SnapshotAt; !reflect.DeepEqual(reused.ViewAt(at).Copies, fresh.ViewAt(at).Copies) {
		t.Errorf("got %+v, want %+v", reused.ViewAt(at).Copies, fresh.ViewAt(at).Copies)
	}

	for want, change := range map[wire.Code]func(*forge.Bundle){
		wire.MissingParent:   func(b *forge.Bundle) { b.Remove(wire.Reports.Path(2)) },
		wire.UnboundDelivery: func(b *forge.Bundle) { b.Remove(wire.Admissions.Path(1)) },
		wire.BadChronology:   func(b *forge.Bundle) { b.Remove(wire.Admissions.Path(1)); b.Manifest.SnapshotAt-- },
		wire.UntrustedParty: func(b *forge.Bundle) {
			b.File(wire.PartiesPath).Data = []byte(strings.Replace(string(b.File(wire.PartiesPath).Data), "gateway-1", "gateway-2", 1))
		},
	} {
		b := second.Clone()
		change(b)
		b.Relist()
		_, err := run(b, earlier)
		if faults, _ := errors.AsType[wire.Faults](err); !slices.ContainsFunc(faults, func(f wire.Fault) bool { return f.Code == want }) {
			t.Errorf("got %.200v, want %s", err, want)
		}
	}
}
