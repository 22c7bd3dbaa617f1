//go:build !wasm

package bundle_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"errors"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/odexaevidence/odexa-evidence/bundle"
	"github.com/odexaevidence/odexa-evidence/fixtures"
)

func (p provider) open() *bundle.Store {
	store := must(bundle.OpenStore(p.t.Context(), filepath.Join(p.dir, "store.db")))
	p.t.Cleanup(func() { store.Close() })
	return store
}

func TestKeysBoundAsBytesGiveTheSameSnapshot(t *testing.T) {
	t.Parallel()
	p := play(t, "paid-asset", func(p *fixtures.Provider, a *fixtures.Agreement) {
		deliverAndRetrieve(p, a)
		a.Revoke()
	})
	want := must(p.buildTo(io.Discard, noon))
	for _, column := range []string{
		"intakes.agreement_id", "admissions.agreement_id", "payments.agreement_id", "status_attestations.agreement_id", "agreements.agreement_id",
		"documents.digest", "documents.kind", "parties.party_id", "assets.digest", "meta.key",
	} {
		table, name, _ := strings.Cut(column, ".")
		// First some rows, as after a change of driver, and then all.
		for _, rows := range []string{"rowid % 2 = 0", "true"} {
			p.sql("UPDATE " + table + " SET " + name + " = CAST(" + name + " AS BLOB) WHERE " + rows)
			if got, err := p.buildTo(io.Discard, noon); got != want {
				t.Fatalf("%s where %s: got %s and %v, want %s", column, rows, got, err, want)
			}
		}
	}
	if strays := must(p.open().Strays(t.Context())); len(strays) > 0 {
		t.Errorf("got the strays %v", strays)
	}
}

func TestRowsThatNoBundleTakesAreListed(t *testing.T) {
	t.Parallel()
	p := play(t, "free", deliverAndRetrieve)
	p.sql(`UPDATE intakes SET agreement_id = 'a ' WHERE sequence > 9;
		UPDATE admissions SET agreement_id = NULL WHERE sequence = 6;
		INSERT INTO documents VALUES ('sha256:x', 'Authority', '')`)
	want := []bundle.Stray{
		{Table: "admissions", Column: "agreement_id", Rows: 1},
		{Table: "intakes", Column: "agreement_id", Value: new("a "), Rows: 3},
		{Table: "documents", Column: "kind", Value: new("Authority"), Rows: 1},
	}
	if got := must(p.open().Strays(t.Context())); !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v", got)
	}
}

func TestAnEmptyMandateIsNone(t *testing.T) {
	t.Parallel()
	p := play(t, "free", deliverAndRetrieve)
	want := must(p.buildTo(io.Discard, noon))
	p.sql(`UPDATE agreements SET mandate = ''`)
	if got, err := p.buildTo(io.Discard, noon); got != want {
		t.Errorf("got %s and %v, want %s", got, err, want)
	}
}

func TestAnAgreementIsActiveUntilItsReportDeadlineHasPassed(t *testing.T) {
	t.Parallel()
	p := play(t, "storage-free", func(p *fixtures.Provider, _ *fixtures.Agreement) {
		a := p.Agree("short", fixtures.Terms{Access: time.Hour, Use: 2 * time.Hour, ReportDeadline: time.Hour})
		write := a.Write("", nil)
		a.Send(write, a.Start(write))
	})
	store, end := p.open(), noon.Add(3*time.Hour)
	for since, want := range map[time.Time]error{end: nil, end.Add(time.Second): bundle.ErrInactive} {
		options := bundle.ExportOptions{BuildOptions: bundle.BuildOptions{At: noon.Add(4 * time.Hour)}, DryRun: true, ActiveSince: since}
		if _, err := store.Export(t.Context(), "short", p.key(), options); !errors.Is(err, want) {
			t.Errorf("since %s: got %v, want %v", since, err, want)
		}
	}
}

func TestExportAllMakesNoFolderOfAURL(t *testing.T) {
	store := play(t, "free", deliverAndRetrieve).open()
	t.Chdir(t.TempDir())
	options := bundle.ExportOptions{Out: "s3://inbox/tonight"}
	key := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	err := store.ExportAll(t.Context(), key, options, func(bundle.Exported, error) error { return nil })
	if made := must(os.ReadDir(".")); err == nil || !strings.Contains(err.Error(), "cannot be a URL") || len(made) > 0 {
		t.Errorf("got %v, and the folder has %v", err, made)
	}
}
