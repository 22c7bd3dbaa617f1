package ship_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/odexaevidence/odexa-evidence/archive"
	"github.com/odexaevidence/odexa-evidence/archive/types"
	"github.com/odexaevidence/odexa-evidence/bundle"
	"github.com/odexaevidence/odexa-evidence/fixtures"
	"github.com/odexaevidence/odexa-evidence/internal/cache"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/keyfile"
	"github.com/odexaevidence/odexa-evidence/internal/testutil/rounds"
	"github.com/odexaevidence/odexa-evidence/internal/testutil/seeded"
	"github.com/odexaevidence/odexa-evidence/trust"
	"github.com/odexaevidence/odexa-evidence/verify"
)

// player is an agreement and its copies that have not ended.
type player struct {
	*fixtures.Agreement
	held       []*fixtures.Report
	accessEnds time.Time
}

func (p *player) act(r *rapid.T, now time.Time, hasStorage bool) {
	switch action := rapid.IntRange(0, 9).Draw(r, "action"); {
	case action == 0 && now.Before(p.accessEnds):
		p.Send(p.Deliver())
	case action <= 1 || !hasStorage:
		p.Send(p.Retrieve())
	case action == 2 || len(p.held) == 0:
		write := p.Write("", nil)
		p.Send(write, p.Start(write))
		p.held = append(p.held, write)
	case action < 6:
		p.Send(p.End(p.held[0]))
		p.held = p.held[1:]
	default:
		p.Send(p.Checkpoint(p.held[0]))
	}
}

// harmCache loses, damages or leaves what is kept at both ends.
func harmCache(r *rapid.T, folder string) {
	harm := rapid.SampledFrom([]string{"warm", "warm", "warm", "lost", "flipped", "cut"}).Draw(r, "cache")
	place := rapid.IntRange(0, 999).Draw(r, "place")
	for _, path := range must(filepath.Glob(filepath.Join(folder, "verified", "*", "*", "*"))) {
		data := must(os.ReadFile(path))
		switch harm {
		case "lost":
			ok(os.Remove(path))
		case "flipped":
			if len(data) > 0 {
				data[len(data)*place/1000] ^= 4
			}
			ok(os.WriteFile(path, data, 0o666))
		case "cut":
			ok(os.Truncate(path, int64(len(data)*place/1000)))
		}
	}
}

// changeTrust returns tonight's trust, in which a key may be revoked or lost.
func (w *world) changeTrust(r *rapid.T) *trust.Roots {
	change := rapid.IntRange(0, 7).Draw(r, "trust")
	if change > 1 {
		return w.roots()
	}
	party := rapid.SampledFrom([]string{"agent", "gateway", "payer", "billing"}).Draw(r, "party")
	thumbprint := must(wire.PublicOf(must(keyfile.Private(w.path(party + ".pem"))))).Thumbprint().String()
	since := w.Now().Add(-time.Duration(rapid.IntRange(0, 100).Draw(r, "hours")) * time.Hour)
	path := w.path("tonight.json")
	ok(os.WriteFile(path, must(os.ReadFile(w.path("trust.json"))), 0o666))
	ok(trust.Edit(path, func(e *trust.Editor) (err error) {
		if change == 0 {
			_, err = e.Revoke(thumbprint)
		} else {
			_, err = e.RevokeSince(thumbprint, since)
		}
		return err
	}))
	return must(trust.Load(path))
}

func verdict(imported *types.Imported, err error) string {
	if err != nil {
		return err.Error()
	}
	e := imported.Evidence
	return string(must(json.Marshal([]any{e.SnapshotID(), e.Summary(), e.Dating(), imported.Figures, imported.Divergences})))
}

// members returns a snapshot's files, but for the manifest's signature.
func members(ctx context.Context, db *archive.Archive, id string) (all []string) {
	var packed bytes.Buffer
	must(db.Export(ctx, id, &packed, types.ExportOptions{}))
	src := bundle.NewReader(&packed)
	defer src.Close()
	for path, _, err := src.Next(); err != io.EOF; path, _, err = src.Next() {
		ok(err)
		data := string(must(io.ReadAll(src)))
		if path == wire.ManifestPath {
			data = data[:strings.LastIndex(data, ".")]
		}
		all = append(all, path, data)
	}
	return all
}

func TestShipmentsGiveWhatWholeBundlesGive(t *testing.T) {
	ctx := t.Context()
	seeded.Check(t, rounds.Of(10, 30), func(r *rapid.T) {
		cacheFolder := t.TempDir()
		t.Setenv(cache.Variable, cacheFolder)
		profile := rapid.SampledFrom([]string{"free", "paid", "storage-free", "storage-paid", "storage-paid-asset"}).Draw(r, "profile")
		w := newWorld(t, profile, march)
		ok(w.Save())
		store := must(bundle.OpenStore(ctx, w.path("store.db")))
		defer store.Close()
		shipped, whole := must(archive.OpenOrCreate(ctx, w.path("a.db"))), must(archive.OpenOrCreate(ctx, w.path("b.db")))
		defer shipped.Close()
		defer whole.Close()
		var players []*player
		for range rapid.IntRange(3, 8).Draw(r, "nights") {
			if len(players) == 0 || rapid.IntRange(0, 2).Draw(r, "agrees") == 0 {
				use := time.Duration(rapid.IntRange(2, 12).Draw(r, "days of use")) * day
				terms := fixtures.Terms{Access: use / 2, Use: use}
				agreement := w.Agree(fmt.Sprint("a", len(players)), terms)
				players = append(players, &player{Agreement: agreement, accessEnds: w.Now().Add(terms.Access)})
			}
			if rapid.IntRange(0, 3).Draw(r, "revises") == 0 {
				w.Wait(time.Minute)
				w.Revise()
			}
			for range rapid.IntRange(0, 6).Draw(r, "actions") {
				w.Wait(time.Minute)
				rapid.SampledFrom(players).Draw(r, "player").act(r, w.Now(), strings.Contains(profile, "storage"))
			}
			w.Wait(time.Duration(rapid.IntRange(1, 48).Draw(r, "hours")) * time.Hour)
			harmCache(r, cacheFolder)
			night := w.ship()
			if len(night.Refused)+len(night.Rewritten) > 0 {
				r.Fatalf("got %+v", night)
			}
			// The second pass takes what a changed trust file refused, since the next night goes on from it.
			for _, roots := range []*trust.Roots{w.changeTrust(r), w.roots()} {
				compare := func(_ int, part verify.Shipped, imported *types.Imported, err error) error {
					var packed bytes.Buffer
					id := must(store.Build(ctx, &packed, part.AgreementID, w.key, bundle.BuildOptions{At: w.Now()}))
					open := func() (verify.Source, *verify.Stamps, error) { return bundle.NewReader(&packed), nil, nil }
					var want string
					// A repair reads no cache.
					ok(whole.Import(ctx, []types.Incoming{{Open: open}}, roots, types.ImportOptions{Repair: true},
						func(_ int, imported *types.Imported, err error) error {
							want = verdict(imported, err)
							return nil
						}))
					if got := verdict(imported, err); got != want || id != part.SnapshotID {
						return fmt.Errorf("got %s: %s\nwant %s: %s", part.SnapshotID, got, id, want)
					}
					if err == nil && !slices.Equal(members(ctx, shipped, id), members(ctx, whole, id)) {
						return fmt.Errorf("the members of %s differ", id)
					}
					return nil
				}
				open := func() (verify.Source, *verify.Stamps, error) { return must(bundle.Open(night.Path)), nil, nil }
				err := shipped.ImportShipments(ctx, []types.Incoming{{Open: open}}, roots, types.ImportOptions{},
					types.ShipmentResults{Snapshot: compare, Shipment: func(_ int, _ *types.ImportedShipment, err error) error { return err }})
				if err != nil {
					r.Fatal(err)
				}
			}
		}
		if report := must(shipped.Check(ctx, w.roots(), types.CheckOptions{})); report.Verdict() != types.Passed {
			r.Fatalf("got %+v", report)
		}
	})
}
