package audit

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/odexaevidence/odexa-evidence/archive"
	"github.com/odexaevidence/odexa-evidence/archive/types"
	"github.com/odexaevidence/odexa-evidence/bundle"
	"github.com/odexaevidence/odexa-evidence/fixtures"
	"github.com/odexaevidence/odexa-evidence/internal/authority/localtsa"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/keyfile"
	"github.com/odexaevidence/odexa-evidence/internal/sqlite"
	"github.com/odexaevidence/odexa-evidence/internal/testutil/archivetest"
	"github.com/odexaevidence/odexa-evidence/internal/testutil/s3test"
	"github.com/odexaevidence/odexa-evidence/ship"
	"github.com/odexaevidence/odexa-evidence/stamp"
	"github.com/odexaevidence/odexa-evidence/trust"
	"github.com/odexaevidence/odexa-evidence/verify"
)

const day = 24 * time.Hour

var march = time.Date(2025, 3, 1, 12, 0, 0, 0, time.UTC)

func TestMain(m *testing.M) { archivetest.Main(m) }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// office is an auditor, with a provider and a timestamp authority.
type office struct {
	*testing.T
	Options
	dir       string
	provider  *fixtures.Provider
	authority *localtsa.Authority
	exports   int
}

func newOffice(t *testing.T, place archivetest.Place, profile string) *office {
	o := &office{T: t, dir: t.TempDir(), authority: must(localtsa.New("test"))}
	o.provider = must(fixtures.NewProvider(context.Background(), o.dir, profile, march))
	t.Cleanup(func() { o.ok(o.provider.Close()) })
	server := httptest.NewServer(o.authority)
	t.Cleanup(server.Close)
	o.Options = Options{
		Archive: place(t), Inbox: t.TempDir(), State: o.path("state"), TrustFile: o.path("auditor.json"),
		TSA: &stamp.Authority{URL: server.URL},
	}
	o.ok(o.provider.Save())
	o.pin(must(os.ReadFile(o.path("odexa-service.json"))))
	o.ok(trust.Edit(o.TrustFile, func(editor *trust.Editor) error {
		_, err := editor.PinTimestampAuthority(o.authority.Certificate())
		return err
	}))
	return o
}

func (o *office) ok(err error) {
	o.Helper()
	if err != nil {
		o.Fatal(err)
	}
}

func (o *office) path(name string) string { return filepath.Join(o.dir, name) }

func (o *office) pin(revision []byte) {
	o.ok(trust.Edit(o.TrustFile, func(editor *trust.Editor) error {
		_, err := editor.AddAuthority(revision)
		return err
	}))
}

// withdraw pins a revision that ends a service's appointment at a time.
func (o *office) withdraw(service wire.ID, at time.Time) {
	current := must(wire.ParseDoc[wire.Authority](must(os.ReadFile(o.path("odexa-service.json")))))
	next := current.Body
	next.Revision, next.PreviousDigest, next.IssuedAt = next.Revision+1, &current.Digest, wire.TimeOf(at)
	next.Services = slices.DeleteFunc(next.Services, func(s wire.Service) bool { return s.ServiceID == service })
	o.pin(wire.Encode(next))
}

// export puts a snapshot into a new subfolder of the inbox.
func (o *office) export(agreement string) {
	o.exports++
	folder := filepath.Join(o.Inbox, fmt.Sprint(o.exports))
	o.ok(os.Mkdir(folder, 0o777))
	o.ok(o.provider.Export(agreement, filepath.Join(folder, agreement+bundle.Extension)))
}

// ship puts the shipment of two days later into the inbox, and returns its path.
func (o *office) ship(newChain bool) string {
	o.provider.Wait(2 * day)
	o.ok(o.provider.Save())
	options := ship.Options{
		Store: o.path("store.db"), State: o.path("shipped"), Out: o.Inbox, At: o.provider.Now(), Full: newChain,
	}
	return must(ship.Run(o.Context(), must(keyfile.Private(o.path("service.pem"))), options)).Path
}

// night requires a verdict, and the kinds of the open cases.
func (o *office) night(verdict types.Verdict, open ...string) *Result {
	o.Helper()
	result, err := Run(o.Context(), o.Options)
	o.ok(err)
	var kinds []string
	for _, c := range result.Cases.Listed {
		kinds = append(kinds, c.Kind)
	}
	if result.Verdict() != verdict || !slices.Equal(kinds, open) {
		o.Fatalf("the night is %s with %q and %v; want %s with %q", result.Verdict(), kinds, result.Failures, verdict, open)
	}
	return result
}

func (o *office) decide(as types.CaseStatus, result *Result) {
	for _, c := range result.Cases.Listed {
		o.Decisions = append(o.Decisions, c.Decide(as))
	}
}

// stored returns every byte of the archive and of the state.
func (o *office) stored() (all []byte) {
	paths := append(must(filepath.Glob(filepath.Join(o.State, "*.txt"))), o.Archive)
	for _, path := range paths {
		data, _ := os.ReadFile(path)
		all = append(all, data...)
	}
	if bucket := s3test.Named(o.Archive); bucket != nil {
		all = fmt.Append(all, bucket.Keys(""))
	}
	return all
}

// wantRefused requires that a night, and its rerun, fail before they write or ask for a stamp.
func (o *office) wantRefused(cause string) {
	o.Helper()
	before, requests := o.stored(), o.authority.Requests()
	for range 2 {
		_, err := Run(o.Context(), o.Options)
		if faults, ok := err.(verify.Faults); !ok || !strings.Contains(faults[0].Message, cause) {
			o.Fatalf("the night ends with %v, want the fault %q", err, cause)
		}
	}
	if !bytes.Equal(before, o.stored()) || o.authority.Requests() != requests {
		o.Error("the night wrote, or asked for a stamp")
	}
}

func TestAWipedArchiveIsNotMadeAgain(t *testing.T) {
	archivetest.EachBackend(t, func(t *testing.T, place archivetest.Place) {
		o := newOffice(t, place, "storage-free")
		if first := o.night(types.Passed); !first.Created {
			t.Error("the first night made no archive")
		}
		o.provider.Agree("one", fixtures.Terms{})
		o.export("one")
		o.night(types.Passed)
		if bucket := s3test.Named(o.Archive); bucket != nil {
			for _, key := range bucket.Keys("log/") {
				bucket.Delete(key)
			}
		} else {
			o.ok(os.Remove(o.Archive))
		}
		o.wantRefused("head")

		// The same snapshots, imported by hand, lack their stamps.
		state := o.State
		o.Archive, o.State, o.TSA = place(t), o.path("other"), nil
		o.night(types.Passed)
		o.State = state
		o.wantRefused("does not pass through the head")
	})
}

func TestALostStampIsNotMadeAgain(t *testing.T) {
	archivetest.EachBackend(t, func(t *testing.T, place archivetest.Place) {
		o := newOffice(t, place, "storage-free")
		o.provider.Agree("one", fixtures.Terms{})
		o.export("one")
		tsa := o.TSA
		o.TSA = nil
		earlier := o.night(types.Passed).Checked.Head
		unstamped, _ := os.ReadFile(o.Archive)
		o.TSA = tsa
		kept := o.night(types.Passed).Checked.Head
		check := func(head string) types.Verdict {
			db := must(archive.Open(t.Context(), o.Archive))
			defer db.Close()
			return must(db.Check(t.Context(), must(trust.Load(o.TrustFile)), types.CheckOptions{Head: head})).Verdict()
		}
		if check(earlier) != types.Passed || check(kept) != types.Passed {
			t.Error("a head does not verify")
		}
		if bucket := s3test.Named(o.Archive); bucket != nil {
			bucket.Delete(slices.Max(bucket.Keys("log/")))
		} else {
			o.ok(os.WriteFile(o.Archive, unstamped, 0o666))
		}
		o.wantRefused("does not pass through the head")
		if check(kept) != types.Failed {
			t.Error("a whole check with the kept head passes")
		}
	})
}

func TestABucketThatLostAnEarlierLogEntryIsRefused(t *testing.T) {
	archivetest.EachBackend(t, func(t *testing.T, place archivetest.Place) {
		o := newOffice(t, place, "storage-free")
		bucket := s3test.Named(o.Archive)
		if bucket == nil {
			return
		}
		o.provider.Agree("one", fixtures.Terms{})
		o.export("one")
		o.night(types.Passed)
		for _, key := range bucket.Keys("log/") {
			lacking := bucket.Clone()
			lacking.Delete(key)
			o.Archive = lacking.URL()
			o.wantRefused("")
		}
	})
}

func TestALostShipmentIsNotRecordedAgain(t *testing.T) {
	archivetest.EachBackend(t, func(t *testing.T, place archivetest.Place) {
		o := newOffice(t, place, "storage-free")
		o.provider.Agree("one", fixtures.Terms{})
		o.ship(false)
		o.night(types.Passed)
		before, _ := os.ReadFile(o.Archive)
		o.ship(false) // of nothing, since the agreement is at rest
		if counts := o.night(types.Passed).Imported; counts != (Imported{Shipments: 1, KnownShipments: 1}) {
			t.Errorf("the second night imported %+v", counts)
		}
		if bucket := s3test.Named(o.Archive); bucket != nil {
			bucket.Delete(slices.Max(bucket.Keys("log/")))
		} else {
			o.ok(os.WriteFile(o.Archive, before, 0o666))
		}
		o.wantRefused("does not pass through the head")
	})
}

func TestAWithdrawalThatIsLearntLateRaisesAnAlarm(t *testing.T) {
	archivetest.EachBackend(t, func(t *testing.T, place archivetest.Place) {
		for service, kind := range map[wire.ID]string{"billing": "signed_after_withdrawal", "agreements": "untrusted"} {
			o := newOffice(t, place, "storage-paid")
			o.provider.Wait(2 * day)
			o.provider.Agree("one", fixtures.Terms{})
			o.export("one")
			o.night(types.Passed)
			inbox := o.Inbox
			o.Inbox = t.TempDir()
			o.withdraw(service, march.Add(day))
			o.decide(types.Acknowledged, o.night(types.Flagged, kind))
			o.Rota, o.Inbox = 1, inbox
			if counts := o.night(types.Passed).Imported; counts != (Imported{Already: 1}) {
				t.Errorf("an inbox that still has the bundle gives %+v", counts)
			}
			if kind != "untrusted" {
				continue
			}
			// The decision excuses no bundle that the archive does not have, and none is excused without it.
			decisions := o.Decisions
			o.Decisions = nil
			o.night(types.Failed, kind)
			o.Decisions = decisions
			o.provider.Wait(day)
			o.export("one")
			o.night(types.Failed)
		}
	})
}

// origin serves one authority document, or fails.
type origin struct{ document []byte }

func (o origin) RoundTrip(r *http.Request) (*http.Response, error) {
	if o.document == nil || r.URL.String() != "https://news.example"+wire.AuthorityURLPath {
		return nil, io.ErrUnexpectedEOF
	}
	return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(bytes.NewReader(o.document))}, nil
}

func TestAFetchComesBeforeTheImport(t *testing.T) {
	archivetest.EachBackend(t, func(t *testing.T, place archivetest.Place) {
		o := newOffice(t, place, "storage-free")
		o.provider.Revise()
		o.provider.Agree("one", fixtures.Terms{})
		o.export("one")
		o.night(types.Failed)
		o.Fetch, o.Client = true, &http.Client{Transport: origin{must(os.ReadFile(o.path("odexa-service.json")))}}
		if result := o.night(types.Passed); result.Pinned != 1 || result.Imported.Added != 1 {
			t.Errorf("the night gave %+v", result)
		}
		o.Client.Transport = origin{}
		o.provider.Wait(day)
		o.export("one")
		if result := o.night(types.Inconclusive); result.Imported.Added != 1 {
			t.Error("an origin that is down held up the import")
		}
	})
}

func TestAnAlarmLastsUntilItIsDecided(t *testing.T) {
	archivetest.EachBackend(t, func(t *testing.T, place archivetest.Place) {
		o := newOffice(t, place, "storage-free")
		a := o.provider.Agree("one", fixtures.Terms{Retention: time.Hour})
		write := a.Write("", nil)
		a.Send(write, a.Start(write))
		o.provider.Wait(2 * time.Hour)
		a.Send(a.End(write))
		o.export("one")
		first := o.night(types.Flagged, "retention_exceeded")
		o.night(types.Flagged, "retention_exceeded")
		o.Inbox = t.TempDir()
		o.night(types.Flagged, "retention_exceeded")
		o.decide(types.Settled, first)
		o.provider.Wait(day)
		o.export("one")
		o.night(types.Passed)
	})
}

func TestAWithdrawnProviderNeedNotStayRed(t *testing.T) {
	archivetest.EachBackend(t, func(t *testing.T, place archivetest.Place) {
		o := newOffice(t, place, "storage-free")
		o.provider.Agree("one", fixtures.Terms{})
		o.export("one")
		o.withdraw("agreements", march.Add(day))
		o.MaxAge = 2 * day
		o.decide(types.Waived, o.night(types.Flagged, "stale"))
		o.night(types.Passed)
	})
}

func TestAProviderThatStopsShippingIsMissedWithNoAgreementUnfinished(t *testing.T) {
	t.Parallel()
	o := newOffice(t, archivetest.File, "storage-free")
	o.provider.Agree("one", fixtures.Terms{Access: time.Hour, Use: time.Hour, Retention: time.Hour})
	o.ship(false)
	o.MaxAge = time.Since(march)
	o.night(types.Passed)
	o.MaxAge = 2 * day
	o.decide(types.Acknowledged, o.night(types.Flagged, "stale"))
	o.night(types.Passed)
	o.ship(false) // and then it falls silent again
	o.night(types.Flagged, "stale")
	o.MaxAge = 0
	if unmatched := o.night(types.Passed).Cases.Unmatched; len(unmatched) > 0 {
		t.Errorf("without an age, %+v matches nothing", unmatched)
	}
}

func TestADecisionOnOneBrokenChainCoversNoOther(t *testing.T) {
	t.Parallel()
	o := newOffice(t, archivetest.File, "storage-free")
	o.provider.Agree("one", fixtures.Terms{})
	for range 2 { // each chain loses its second shipment
		o.ship(true)
		o.ok(os.Remove(o.ship(false)))
		o.ship(false)
		o.decide(types.Acknowledged, o.night(types.Flagged, "broken_chain"))
		o.ship(false)
		o.night(types.Passed)
	}
}

func TestADecisionOnOneLossOfTrustCoversNoOther(t *testing.T) {
	t.Parallel()
	o := newOffice(t, archivetest.File, "storage-free")
	o.provider.Agree("one", fixtures.Terms{})
	for range 2 {
		o.provider.Wait(2 * day)
		o.export("one")
	}
	o.night(types.Passed)
	o.Inbox = t.TempDir()
	trusting := must(os.ReadFile(o.TrustFile))
	o.withdraw("agreements", march.Add(3*day))
	o.decide(types.Waived, o.night(types.Flagged, "untrusted"))
	o.night(types.Passed)

	o.ok(os.WriteFile(o.TrustFile, trusting, 0o666))
	o.provider.Wait(2 * day)
	o.export("one")
	o.night(types.Passed)
	o.Inbox = t.TempDir()
	o.withdraw("agreements", march.Add(5*day))
	o.night(types.Flagged, "untrusted")
}

func TestWhatANightCouldNotStampALaterOneDoes(t *testing.T) {
	t.Parallel()
	o := newOffice(t, archivetest.File, "storage-free")
	o.provider.Agree("one", fixtures.Terms{})
	wantStamped := func(count int) {
		t.Helper()
		o.provider.Wait(day)
		o.export("one")
		if stamped := o.night(types.Passed).Stamped.Stamped; stamped != count {
			t.Errorf("it stamped %d, want %d", stamped, count)
		}
	}
	wantStamped(1)
	wantStamped(1)
	down := httptest.NewServer(http.NotFoundHandler())
	defer down.Close()
	url := o.TSA.URL
	o.TSA.URL = down.URL
	o.provider.Wait(day)
	o.export("one")
	o.night(types.Inconclusive)
	o.TSA.URL = url
	wantStamped(2)

	// Under another authority, the old stamps no longer count.
	other := must(localtsa.New("other"))
	server := httptest.NewServer(other)
	defer server.Close()
	o.ok(trust.Edit(o.TrustFile, func(editor *trust.Editor) error {
		must(editor.PinTimestampAuthority(other.Certificate()))
		_, err := editor.UnpinTimestampAuthority(trust.TimestampAuthorityOf(o.authority.Certificate()).Digest)
		return err
	}))
	o.TSA.URL = server.URL
	wantStamped(5)
}

// spoilPiece damages the blob of a file archive whose digest some SQL gives.
func (o *office) spoilPiece(digest string, args ...any) {
	db := must(sqlite.Open(o.Archive, sqlite.Options{Access: sqlite.Create}))
	var name, trigger string
	const find = "SELECT name, sql FROM sqlite_schema WHERE type = 'trigger' AND tbl_name = 'pieces' AND sql LIKE '%UPDATE%'"
	o.ok(db.QueryRow(find).Scan(&name, &trigger))
	must(db.Exec("DROP TRIGGER " + name))
	must(db.Exec("UPDATE pieces SET keep = keep + 1 WHERE digest = "+digest, args...))
	must(db.Exec(trigger))
	o.ok(db.Close())
}

func TestADamagedStampThatTheStampingMeetsStaysFound(t *testing.T) {
	t.Parallel()
	o := newOffice(t, archivetest.File, "storage-free")
	o.provider.Agree("one", fixtures.Terms{})
	o.export("one")
	o.night(types.Passed)
	o.spoilPiece("(SELECT token FROM stamps)")
	o.ok(os.Remove(filepath.Join(o.State, progressFile)))
	o.Rota = -1
	o.night(types.Failed)
	o.night(types.Failed)
}

func TestDamageInAnOldSnapshotIsFoundWithinTheRotaAndStaysFound(t *testing.T) {
	t.Parallel()
	o := newOffice(t, archivetest.File, "storage-free")
	o.provider.Agree("one", fixtures.Terms{})
	o.export("one")
	o.Rota = 3
	o.night(types.Passed)
	o.Inbox = t.TempDir()
	terms := wire.DigestOf([]byte("Keep copies for the agreed time only, and report each one.\n"))
	o.spoilPiece("?", terms[:])
	var verdicts []types.Verdict
	for range 2 * o.Rota {
		verdicts = append(verdicts, must(Run(t.Context(), o.Options)).Verdict())
	}
	first := slices.Index(verdicts, types.Failed)
	if first < 0 || first >= o.Rota || slices.Contains(verdicts[first:], types.Passed) {
		t.Errorf("the nights are %s", verdicts)
	}
}
