package archive

import (
	"bytes"
	"context"
	"database/sql"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/odexaevidence/odexa-evidence/internal/archive/query"
	"github.com/odexaevidence/odexa-evidence/internal/testutil/archivetest"
	"github.com/odexaevidence/odexa-evidence/internal/testutil/s3test"

	"github.com/odexaevidence/odexa-evidence/archive/types"

	"github.com/odexaevidence/odexa-evidence/bundle"
	"github.com/odexaevidence/odexa-evidence/fixtures"
	"github.com/odexaevidence/odexa-evidence/internal/archive/storage"
	"github.com/odexaevidence/odexa-evidence/internal/authority/localtsa"
	"github.com/odexaevidence/odexa-evidence/internal/sqlite"
	"github.com/odexaevidence/odexa-evidence/trust"
	"github.com/odexaevidence/odexa-evidence/verify"
)

const day = 24 * time.Hour

func TestMain(m *testing.M) { archivetest.Main(m) }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func ok(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// thorough starts a test that is left out of -short runs, where the race
// detector makes SQLite many times slower.
func thorough(t *testing.T) {
	if testing.Short() {
		t.Skip("not in a short run")
	}
	t.Parallel()
}

// unlessShort returns the size of a sample, which is smaller in a -short run.
func unlessShort(usual, short int) int {
	if testing.Short() {
		return short
	}
	return usual
}

func corpus(name string) string {
	return filepath.Join("..", "fixtures", "format1", filepath.FromSlash(name))
}

// world is a provider, and the bundles that it has exported.
type world struct {
	*fixtures.Provider
	t       testing.TB
	dir     string
	bundles []string
	tsa     *localtsa.Authority // nil until it is needed
}

func newWorld(t testing.TB, profile string, start time.Time) *world {
	dir := t.TempDir()
	w := &world{Provider: must(fixtures.NewProvider(context.Background(), dir, profile, start)), t: t, dir: dir}
	t.Cleanup(func() { ok(t, w.Close()) })
	return w
}

var march = time.Date(2025, 3, 1, 12, 0, 0, 0, time.UTC)

func (w *world) export(agreement string) string {
	path := filepath.Join(w.dir, fmt.Sprint(len(w.bundles), bundle.Extension))
	ok(w.t, w.Export(agreement, path))
	w.bundles = append(w.bundles, path)
	return path
}

func (w *world) trustFile() string   { return filepath.Join(w.dir, "trust.json") }
func (w *world) roots() *trust.Roots { return must(trust.Load(w.trustFile())) }

// authority returns a timestamp authority that the trust file pins.
func (w *world) authority() *localtsa.Authority {
	if w.tsa == nil {
		w.tsa = must(localtsa.New("test"))
		ok(w.t, trust.Edit(w.trustFile(), func(editor *trust.Editor) error {
			_, err := editor.PinTimestampAuthority(w.tsa.Certificate())
			return err
		}))
	}
	return w.tsa
}

// stampBeside writes a bundle's stamp where file.try looks for it.
func (w *world) stampBeside(path string) {
	src := must(bundle.Open(path))
	defer src.Close()
	ok(w.t, os.WriteFile(path+".ers", must(w.authority().Record([]byte(contents(src)[1]))), 0o666))
}

// troubled has three snapshots of two agreements, with unresolved copies and findings.
func troubled(t testing.TB) *world {
	w := newWorld(t, "storage-free", march)
	one, two := w.Agree("one", fixtures.Terms{}), w.Agree("two", fixtures.Terms{})
	twice, kept := one.Write("ended-twice", nil), one.Write("kept", nil)
	one.Send(twice, kept, one.Start(twice), one.Start(kept), one.End(twice), one.End(twice))
	w.Wait(3 * day)
	w.export("one")
	w.Wait(5 * day)
	one.Send(one.End(kept))
	w.export("one")
	two.Send(two.Write("unstarted", nil))
	w.Wait(time.Hour)
	w.export("two")
	return w
}

// file is an archive under test.
type file struct {
	t     testing.TB
	path  string
	roots *trust.Roots
	// derivation, if not zero, plays a release with those rules.
	derivation int64
}

func newArchive(t testing.TB, place archivetest.Place, roots *trust.Roots, bundles ...string) file {
	f := file{t: t, path: place(t), roots: roots}
	f.add(bundles...)
	return f
}

func newFile(t testing.TB, roots *trust.Roots, bundles ...string) file {
	return newArchive(t, archivetest.File, roots, bundles...)
}

func newBucket(t testing.TB, roots *trust.Roots, bundles ...string) file {
	return newArchive(t, archivetest.Bucket, roots, bundles...)
}

// bucket returns nil for a file.
func (f file) bucket() *s3test.Bucket { return s3test.Named(f.path) }

func bytesOf(b *s3test.Bucket) (all []byte) {
	for _, key := range b.Keys("") {
		all = fmt.Appendf(all, "%s\n%s\n", key, b.Get(key))
	}
	return all
}

// leftBehind lists the files or objects in the archive's place.
func (f file) leftBehind() []string {
	if b := f.bucket(); b != nil {
		return b.Keys("")
	}
	return must(filepath.Glob(filepath.Join(filepath.Dir(f.path), "*")))
}

func (f file) bytes() []byte {
	if b := f.bucket(); b != nil {
		return bytesOf(b)
	}
	return must(os.ReadFile(f.path))
}

func (f file) clone(t testing.TB) file {
	if b := f.bucket(); b != nil {
		f.t, f.path = t, b.Clone().URL()
		return f
	}
	data := f.bytes()
	f.t, f.path = t, filepath.Join(t.TempDir(), "a.db")
	ok(t, os.WriteFile(f.path, data, 0o666))
	return f
}

func (f file) use(do func(*Archive) error) error {
	a, err := OpenOrCreate(f.t.Context(), f.path)
	if err != nil {
		return err
	}
	defer a.Close()
	if f.derivation != 0 {
		a.version = f.derivation
	}
	return do(a)
}

func (f file) try(path string, options types.ImportOptions) (imported *types.Imported, err error) {
	src := must(bundle.Open(path))
	defer src.Close()
	if stamp, err := os.ReadFile(path + ".ers"); err == nil {
		options.Verify.Stamps = verify.StampsOf(stamp)
	}
	err = f.use(func(a *Archive) (err error) {
		imported, err = a.importOne(f.t.Context(), src, f.roots, options)
		return err
	})
	return imported, err
}

// add returns the result for the last bundle.
func (f file) add(bundles ...string) (imported *types.Imported) {
	f.t.Helper()
	for _, path := range bundles {
		var err error
		imported, err = f.try(path, types.ImportOptions{})
		ok(f.t, err)
	}
	return imported
}

// check folds damage that stops a check into the report.
func (f file) check(options types.CheckOptions) (report *types.Report) {
	f.t.Helper()
	faults, err := storage.Split(f.use(func(a *Archive) (err error) {
		report, err = a.Check(f.t.Context(), f.roots, options)
		return err
	}))
	if ok(f.t, err); len(faults) > 0 {
		return &types.Report{Faults: faults}
	}
	return report
}

func statuses(report *types.Report) string {
	var all []string
	for _, checked := range report.Snapshots {
		all = append(all, string(checked.Status))
	}
	return strings.Join(all, " ")
}

func (f file) wantSound(snapshots int, head string) *types.Report {
	f.t.Helper()
	report := f.check(types.CheckOptions{Head: head})
	if !report.Intact() || statuses(report) != strings.TrimSpace(strings.Repeat("sound ", snapshots)) {
		f.t.Fatalf("want %d sound snapshots, got %+v", snapshots, report)
	}
	return report
}

// sql is the file as someone with sqlite3 has it.
func (f file) sql(do func(*sql.DB)) {
	db := must(sqlite.Open(f.path, sqlite.Options{Access: sqlite.Create, Pragmas: []string{"journal_mode(memory)", "synchronous=0"}}))
	defer db.Close()
	do(db)
}

// tamper runs a statement behind the triggers' backs, and puts them back.
func (f file) tamper(statement string, args ...any) {
	f.t.Helper()
	drop := strings.Join(column[string](f, "SELECT 'DROP TRIGGER ' || name FROM sqlite_schema WHERE type = 'trigger'"), ";")
	restore := strings.Join(column[string](f, "SELECT sql FROM sqlite_schema WHERE type = 'trigger'"), ";")
	f.sql(func(db *sql.DB) {
		must(db.Exec(drop))
		if must(must(db.Exec(statement, args...)).RowsAffected()) == 0 {
			f.t.Errorf("%s changed nothing", statement)
		}
		must(db.Exec(restore))
	})
}

// column returns the one column of a query.
func column[T any](f file, query string) (values []T) {
	f.sql(func(db *sql.DB) {
		ok(f.t, sqlite.Each(f.t.Context(), db, func(rows *sql.Rows) error {
			values = append(values, *new(T))
			return rows.Scan(&values[len(values)-1])
		}, query))
	})
	return values
}

// forge rewrites the newest row that a condition selects, with a seal that fits.
func forge[T any, P interface {
	*T
	storage.Row
}](f file, where string, change func(P)) {
	row := P(new(T))
	table := string(row.Table())
	stored := make([]any, len(row.Fields())+1)
	targets := make([]any, len(stored))
	for i := range stored {
		targets[i] = &stored[i]
	}
	f.sql(func(db *sql.DB) {
		ok(f.t, db.QueryRow("SELECT * FROM "+table+" WHERE "+where+" ORDER BY id DESC").Scan(targets...))
	})
	if !storage.FillIfUnchanged(row, stored) {
		f.t.Fatalf("the row of %s is damaged already", table)
	}
	change(row)
	f.tamper("REPLACE INTO "+table+" VALUES (?"+strings.Repeat(", ?", len(row.Fields()))+")", storage.WithChecksum(row)...)
}

// contents lists a source's files with their bytes.
func contents(src verify.Source) (all []string) {
	for {
		path, _, err := src.Next()
		if err == io.EOF {
			return all
		}
		all = append(all, must(path, err), string(must(io.ReadAll(src))))
	}
}

func (f file) export(id string) (*bundle.Reader, error) {
	var packed bytes.Buffer
	return bundle.NewReader(&packed), f.use(func(a *Archive) error {
		_, err := a.Export(f.t.Context(), id, &packed, types.ExportOptions{})
		return err
	})
}

func historyRoots() *trust.Roots { return must(trust.Load(corpus("history/trust.json"))) }

// importOne returns the one bundle's result or error.
func (a *Archive) importOne(
	ctx context.Context, src verify.Source, roots *trust.Roots, options types.ImportOptions,
) (imported *types.Imported, err error) {
	only := types.Incoming{Open: func() (verify.Source, *verify.Stamps, error) { return src, options.Verify.Stamps, nil }}
	err = a.Import(ctx, []types.Incoming{only}, roots, options, func(_ int, result *types.Imported, err error) error {
		imported = result
		return err
	})
	return imported, err
}

func (a *Archive) everySnapshot(ctx context.Context, roots *trust.Roots, each func(types.Listed) error) error {
	_, err := a.EachSnapshot(ctx, roots, types.Filter{}, each)
	return err
}

func (a *Archive) list(ctx context.Context) (all []types.Snapshot, err error) {
	err = a.everySnapshot(ctx, nil, func(listed types.Listed) error {
		all = append(all, listed.Snapshot)
		return nil
	})
	return all, err
}

func (a *Archive) allConflicts(ctx context.Context, each func(types.Conflicts) error) error {
	_, err := a.Conflicts(ctx, types.Filter{}, each)
	return err
}

func (a *Archive) agreements(ctx context.Context, roots *trust.Roots) ([]types.Answered, error) {
	summary, err := a.Summary(ctx, roots, types.Filter{})
	return summary.Agreements, err
}

func (a *Archive) overview(
	ctx context.Context, roots *trust.Roots, filter types.Filter, decisions ...types.Decision,
) (*query.Overview, error) {
	return query.OverviewOf(query.Start(ctx, a.backend, roots), filter, types.CaseOptions{Decisions: decisions})
}
