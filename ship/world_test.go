package ship_test

import (
	"crypto"
	"io"
	"path/filepath"
	"testing"
	"time"

	"github.com/odexaevidence/odexa-evidence/archive"
	"github.com/odexaevidence/odexa-evidence/archive/types"
	"github.com/odexaevidence/odexa-evidence/bundle"
	"github.com/odexaevidence/odexa-evidence/fixtures"
	"github.com/odexaevidence/odexa-evidence/internal/sqlite"
	"github.com/odexaevidence/odexa-evidence/internal/testutil/archivetest"
	"github.com/odexaevidence/odexa-evidence/keys"
	"github.com/odexaevidence/odexa-evidence/ship"
	"github.com/odexaevidence/odexa-evidence/trust"
	"github.com/odexaevidence/odexa-evidence/verify"
)

func TestMain(m *testing.M) { archivetest.Main(m) }

const day = 24 * time.Hour

var march = time.Date(2025, 3, 1, 12, 0, 0, 0, time.UTC)

func must[T any](value T, err error) T {
	ok(err)
	return value
}

func ok(err error) {
	if err != nil {
		panic(err)
	}
}

// world is a provider that ships to an outbox, and an auditor's archive.
type world struct {
	*fixtures.Provider
	t   *testing.T
	dir string
	key crypto.Signer
}

func newWorld(t *testing.T, profile string, start time.Time) *world {
	w := &world{t: t, dir: t.TempDir()}
	w.Provider = must(fixtures.NewProvider(t.Context(), w.dir, profile, start))
	t.Cleanup(func() { w.Close() })
	w.key = must(keys.Open(t.Context(), w.path("service.pem")))
	return w
}

func (w *world) path(name string) string { return filepath.Join(w.dir, name) }

func (w *world) roots() *trust.Roots { return must(trust.Load(w.path("trust.json"))) }

func (w *world) options() ship.Options {
	ok(w.Save())
	return ship.Options{Store: w.path("store.db"), State: w.path("state"), Out: w.path("outbox"), At: w.Now()}
}

func (w *world) ship() *ship.Result { return must(ship.Run(w.t.Context(), w.key, w.options())) }

// holding makes an agreement with one copy, and returns its write.
func (w *world) holding(id string) (*fixtures.Agreement, *fixtures.Report) {
	a := w.Agree(id, fixtures.Terms{Use: 1000 * day, Retention: 1000 * day})
	write := a.Write("", nil)
	a.Send(a.Deliver(), a.Retrieve(), write, a.Start(write))
	return a, write
}

func (w *world) sql(statement string) {
	ok(w.Save())
	db := must(sqlite.Open(w.path("store.db"), sqlite.Options{Access: sqlite.ReadWrite, WAL: true}))
	defer db.Close()
	for _, trigger := range []string{"intakes", "admissions", "agreements"} {
		var names string
		ok(db.QueryRow(`SELECT coalesce(group_concat('DROP TRIGGER ' || name, ';'), '') FROM sqlite_schema
			WHERE type = 'trigger' AND tbl_name = ?`, trigger).Scan(&names))
		statement = names + ";" + statement
	}
	must(db.Exec(statement))
}

func (w *world) withArchive(name string, use func(*archive.Archive)) {
	db := must(archive.OpenOrCreate(w.t.Context(), w.path(name)))
	defer db.Close()
	use(db)
}

// receive imports the outbox, and returns the last shipment's result. No snapshot may be refused.
func (w *world) receive() (last *types.ImportedShipment, divergences int) {
	w.t.Helper()
	results := types.InboxResults{
		Snapshot: func(_ string, _ verify.Shipped, imported *types.Imported, err error) error {
			if err == nil {
				divergences += len(imported.Divergences)
			}
			return err
		},
		Shipment: func(_ string, imported *types.ImportedShipment, err error) error {
			last = imported
			return err
		},
	}
	w.withArchive("a.db", func(db *archive.Archive) {
		if err := db.ImportInbox(w.t.Context(), w.path("outbox"), w.roots(), types.ImportOptions{}, results); err != nil {
			w.t.Fatal(err)
		}
	})
	return last, divergences
}

func (w *world) wantWhole(sequence int64) {
	w.t.Helper()
	if last, forks := w.receive(); !last.Complete() || last.Sequence != sequence || forks > 0 {
		w.t.Errorf("want an unbroken chain of %d, got %+v and %d forks", sequence, last, forks)
	}
}

// wantAsBuilt requires that the archive has the snapshot which `build` gives now.
func (w *world) wantAsBuilt(id string) {
	w.t.Helper()
	store := must(bundle.OpenStore(w.t.Context(), w.path("store.db")))
	defer store.Close()
	built := must(store.Build(w.t.Context(), io.Discard, id, w.key, bundle.BuildOptions{At: w.Now()}))
	w.withArchive("a.db", func(db *archive.Archive) {
		if _, err := db.Export(w.t.Context(), built, io.Discard, types.ExportOptions{}); err != nil {
			w.t.Error(err)
		}
	})
}
