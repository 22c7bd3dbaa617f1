package archive

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/odexaevidence/odexa-evidence/internal/archive/pack"
	"github.com/odexaevidence/odexa-evidence/internal/testutil/rounds"

	"github.com/odexaevidence/odexa-evidence/archive/types"

	"github.com/odexaevidence/odexa-evidence/fixtures"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// scarred returns an archive with all that damage could hide: a breach in a newest
// snapshot, a rollback, imports out of order, a repair, and both kinds of stamp.
func scarred(t *testing.T) file {
	w := newWorld(t, "storage-free", march)
	w.authority().SetTime(march.Add(30 * day))
	one, two := w.Agree("one", fixtures.Terms{}), w.Agree("two", fixtures.Terms{})
	kept, dropped := one.Write("kept", nil), two.Write("dropped", nil)
	one.Send(kept, one.Start(kept))
	two.Send(dropped, two.Start(dropped))
	w.Wait(time.Minute)
	first := w.export("one")
	w.Wait(time.Minute)
	second, before := w.export("one"), w.export("two")
	w.Wait(8 * day)
	overdue := w.export("one")
	one.Send(one.End(kept))
	w.Wait(time.Minute)
	exceeded := w.export("one")
	rolledBack := w.exportWith("DELETE FROM intakes", "two", march.Add(9*day))
	w.stampBeside(before)

	f := newFile(t, w.roots(), second, first, before, overdue, exceeded, rolledBack)
	f.tamper("UPDATE pieces SET seal = x'00' WHERE id = 3")
	f.add(second)
	must(f.stampBy(w.authority()))
	return f
}

type question struct {
	name string
	ask  func(a *Archive, folder string) (any, error)
}

// collect asks a question that calls back with each row.
func collect[Row any](ask func(each func(Row) error) (any, error)) (any, error) {
	var rows []Row
	rest, err := ask(func(row Row) error {
		rows = append(rows, row)
		return nil
	})
	return []any{rows, rest}, err
}

// questions returns all that can be asked of an undamaged archive.
func (f file) questions() []question {
	ctx, roots := f.t.Context(), f.roots
	changes := func(since types.Since) func(*Archive, string) (any, error) {
		return func(a *Archive, _ string) (any, error) {
			return collect(func(each func(types.Change) error) (any, error) {
				return a.Changes(ctx, roots, types.Filter{}, since, each)
			})
		}
	}
	all := []question{
		{"list", func(a *Archive, _ string) (any, error) {
			return collect(func(each func(types.Listed) error) (any, error) { return nil, a.everySnapshot(ctx, roots, each) })
		}},
		{"summary", func(a *Archive, _ string) (any, error) { return a.Summary(ctx, roots, types.Filter{}) }},
		{"summary without trust", func(a *Archive, _ string) (any, error) { return a.Summary(ctx, nil, types.Filter{}) }},
		{"groups", func(a *Archive, _ string) (any, error) {
			return a.Groups(ctx, roots, types.Filter{}, types.ByPrincipal, types.ByMonth)
		}},
		{"copies", func(a *Archive, _ string) (any, error) {
			return collect(func(each func(types.ReportedCopy) error) (any, error) {
				total, coverage, err := a.EachCopy(ctx, roots, types.Filter{}, each)
				return []any{total, coverage}, err
			})
		}},
		{"conflicts", func(a *Archive, _ string) (any, error) {
			return collect(func(each func(types.Conflicts) error) (any, error) { return nil, a.allConflicts(ctx, each) })
		}},
		{"overview", func(a *Archive, _ string) (any, error) { return a.overview(ctx, roots, types.Filter{}) }},
		{"head", func(a *Archive, _ string) (any, error) {
			head, _, err := a.Head(ctx)
			return head, err
		}},
		{"changes", changes(types.Since{})},
	}
	ok(f.t, f.use(func(a *Archive) error {
		rows := must(a.read(ctx))
		entries := must(rows.Entries(1, 100))
		all = append(all, question{"recent changes", changes(types.Since{Head: entries[max(len(entries)-2, 0)].Previous.String()})})
		for _, entry := range entries {
			all = append(all, question{fmt.Sprint("export ", entry.Number), func(a *Archive, _ string) (any, error) {
				var packed bytes.Buffer
				exported, err := a.Export(ctx, entry.Snapshot.String(), &packed, types.ExportOptions{Roots: roots})
				return []any{exported, wire.DigestOf(packed.Bytes())}, err
			}})
		}
		agreements := must(a.agreements(ctx, roots))
		for _, agreement := range agreements {
			all = append(all, question{"standing " + agreement.AgreementID, func(a *Archive, _ string) (any, error) {
				return a.Current(ctx, roots, agreement.AgreementID)
			}})
		}
		all = append(all, question{"pack", func(a *Archive, folder string) (any, error) {
			return packContents(f, a, types.Filter{PrincipalID: agreements[0].PrincipalID}, filepath.Join(folder, "pack"))
		}})
		return nil
	}))
	return all
}

// packContents leaves out the pages, which say when they were made.
func packContents(f file, a *Archive, filter types.Filter, folder string) (any, error) {
	made, err := pack.Write(f.t.Context(), a.backend, folder, pack.Options{Roots: f.roots, Filter: filter})
	contents := []any{made}
	for _, path := range must(filepath.Glob(filepath.Join(folder, "bundles", "*"))) {
		contents = append(contents, filepath.Base(path), wire.DigestOf(must(os.ReadFile(path))))
	}
	return contents, err
}

// answers has each result as JSON, or "" after an error.
func (f file) answers(questions []question) []string {
	answers := make([]string, len(questions))
	a, err := Open(f.t.Context(), f.path)
	if err != nil {
		return answers
	}
	defer a.Close()
	for i, q := range questions {
		if result, err := q.ask(a, f.t.TempDir()); err == nil {
			answers[i] = string(must(json.Marshal(result)))
		}
	}
	return answers
}

// harm is one way to damage an archive.
type harm struct {
	name  string
	apply func(file)
}

func tampering(statement string, args ...any) harm {
	return harm{statement, func(f file) { f.tamper(statement, args...) }}
}

// eachHarm tests a copy of the archive after each harm, in parallel.
func (f file) eachHarm(t *testing.T, harms []harm, test func(t *testing.T, damaged file)) {
	for _, h := range harms {
		t.Run(h.name, func(t *testing.T) {
			t.Parallel()
			damaged := f.clone(t)
			h.apply(damaged)
			test(t, damaged)
		})
	}
}

// indexFlips has a flip of one bit for each byte in use of each index.
func (f file) indexFlips() (harms []harm) {
	const pageSize, leafHeader, leafOfIndex = 4096, 8, 10
	data, random := f.bytes(), rand.New(rand.NewPCG(1, 2))
	for _, name := range column[string](f, "SELECT name FROM sqlite_schema WHERE type = 'index' ORDER BY name") {
		start := (column[int](f, "SELECT rootpage FROM sqlite_schema WHERE name = '"+name+"'")[0] - 1) * pageSize
		page := data[start : start+pageSize]
		if page[0] != leafOfIndex {
			f.t.Fatalf("the index %s has more than one page", name)
		}
		pointersEnd := leafHeader + 2*int(binary.BigEndian.Uint16(page[3:]))
		cellsStart := int(binary.BigEndian.Uint16(page[5:]))
		for offset := range page {
			if offset >= pointersEnd && offset < cellsStart {
				continue
			}
			bit := random.IntN(8)
			harms = append(harms, harm{fmt.Sprintf("%s byte %d bit %d", name, offset, bit), func(f file) {
				damaged := bytes.Clone(data)
				damaged[start+offset] ^= 1 << bit
				ok(f.t, os.WriteFile(f.path, damaged, 0o666))
			}})
		}
	}
	return harms
}

func (f file) deletions() (harms []harm) {
	for _, table := range column[string](f, "SELECT name FROM sqlite_schema WHERE type = 'table' AND name <> 'meta'") {
		for _, id := range column[int64](f, "SELECT id FROM "+table) {
			harms = append(harms, tampering(fmt.Sprintf("DELETE FROM %s WHERE id = %d", table, id)))
		}
	}
	return append(harms, tampering("DELETE FROM meta"))
}

// sweep requires each question to give the undamaged result or an error.
func (f file) sweep(t *testing.T, harms []harm) {
	questions := f.questions()
	want := f.answers(questions)
	if i := slices.Index(want, ""); i >= 0 {
		t.Fatalf("%s fails without damage", questions[i].name)
	}
	f.eachHarm(t, harms, func(t *testing.T, damaged file) {
		for i, got := range damaged.answers(questions) {
			if got != "" && got != want[i] {
				t.Errorf("%s gives another result and no error:\n got %s\nwant %s", questions[i].name, got, want[i])
			}
		}
	})
}

func TestNoFlippedBitOfAnIndexOrDeletedRowChangesAnAnswer(t *testing.T) {
	thorough(t)
	t.Run("fresh", func(t *testing.T) {
		f := scarred(t)
		f.sweep(t, slices.Concat(rounds.Sample(12, f.indexFlips()), rounds.Sample(4, f.deletions())))
	})
	t.Run("format 1", func(t *testing.T) {
		f := frozen(t, "format1.db")
		// It is read without its indexes, which are large.
		flips := rounds.Sample(1, f.indexFlips())[:rounds.Of(1, 100)]
		f.sweep(t, slices.Concat(flips, rounds.Sample(2, f.deletions())))
	})
}

// These change the table and its index alike, or leave every count as it was.
func TestNoChangedKeyOrLostStepChangesAnAnswer(t *testing.T) {
	thorough(t)
	scarred(t).sweep(t, []harm{
		tampering("UPDATE summaries SET snapshot_at = snapshot_at - 16777216 WHERE retention = 'exceeded'"),
		tampering("UPDATE summaries SET departs = 0"),
		tampering("UPDATE stamps SET number = 256 + number WHERE id = 1"),
		tampering("UPDATE stamps SET number = 1 WHERE id = 4"),
		tampering("DELETE FROM stamps WHERE id = (SELECT max(id) FROM stamps)"),
		tampering("DELETE FROM stamps WHERE leaf >= 0"),
		tampering("DELETE FROM details WHERE id = (SELECT min(id) FROM details WHERE retires > 0 AND class IS NOT NULL)"),
		tampering("DELETE FROM details WHERE id = (SELECT max(id) FROM details WHERE retires > 0 AND class IS NOT NULL)"),
		tampering("UPDATE pieces SET frame = x'00' WHERE digest IN (SELECT proof FROM stamps WHERE leaf = 0)"),
		tampering("UPDATE pieces SET frame = x'00' WHERE digest IN (SELECT token FROM stamps WHERE leaf = 0)"),
	})
}

func TestALostDetailStaysAnErrorUntilItsSnapshotsAreImportedAgain(t *testing.T) {
	thorough(t)
	good := scarred(t)
	questions := good.questions()
	want, bundles := good.answers(questions), good.exportAll()
	const step = "id = (SELECT min(id) FROM details WHERE retires > 0 AND class IS NOT NULL)"
	for _, damage := range []string{"DELETE FROM details WHERE " + step, "UPDATE details SET count = count + 1 WHERE " + step} {
		f := good.clone(t)
		f.tamper(damage)
		must(f.try(bundles[2], types.ImportOptions{Repair: true})) // of the other agreement
		i := slices.IndexFunc(questions, func(q question) bool { return q.name == "changes" })
		if got := f.answers(questions[i : i+1]); got[0] != "" {
			t.Errorf("%s: a repair hid the loss: %s", damage, got)
		}
		f.add(bundles...)
		if got := f.answers(questions); !slices.Equal(got, want) {
			t.Errorf("%s: after the imports, got\n%s", damage, strings.Join(got, "\n"))
		}
	}
}

func TestStampNeverCountsADamagedStamp(t *testing.T) {
	thorough(t)
	w := troubled(t)
	authority := w.authority()
	good := newFile(t, w.roots(), w.bundles...)
	must(good.stampBy(authority))
	for damage, anew := range map[string]int{
		"UPDATE pieces SET frame = x'00' WHERE digest IN (SELECT proof FROM stamps)": 3,
		"DELETE FROM pieces WHERE digest IN (SELECT token FROM stamps)":              3,
		"UPDATE stamps SET leaf = 9 WHERE id = 2":                                    1,
		"DELETE FROM stamps WHERE id = 2":                                            1,
		"DELETE FROM stamps WHERE id = 3":                                            1,
	} {
		f := good.clone(t)
		f.tamper(damage)
		if stamped, err := f.stampBy(authority); !wire.IsVerdict(err) || stamped.Stamped != anew {
			t.Errorf("%s: got %+v and %v", damage, stamped, err)
		}
		if damage[0] == 'D' && strings.Contains(damage, "FROM stamps WHERE") {
			f = good.clone(t)
			f.tamper(damage)
			if f.copyTo(newFile(t, f.roots), types.CopyOptions{}).Complete() {
				t.Errorf("%s: the copy is said to be complete", damage)
			}
		}
	}
}

// The rows between a batch's ends are not read, until one of them is asked for.
func TestALostRowWithinALongBatchFailsOnlyItsSnapshot(t *testing.T) {
	thorough(t)
	n := newNightly(t, 10, march)
	for range 8 {
		n.night(10)
	}
	authority := n.authority()
	f := newFile(t, n.roots())
	f.addTogether(n.bundles)
	must(f.stampBy(authority))
	f.tamper("UPDATE stamps SET number = 300 WHERE number = 70")
	ok(t, f.use(func(a *Archive) error {
		for _, listed := range must(a.list(t.Context()))[66:] {
			exported, err := a.Export(t.Context(), listed.SnapshotID, new(bytes.Buffer), types.ExportOptions{Roots: f.roots})
			if lost := listed.Import == 70; wire.IsVerdict(err) != lost || (exported.Stamp == nil) != lost {
				t.Errorf("import %d gave %v", listed.Import, err)
			}
		}
		return nil
	}))
}
