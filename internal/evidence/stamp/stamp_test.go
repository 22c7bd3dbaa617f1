package stamp_test

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/odexaevidence/odexa-evidence/internal/authority/localtsa"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/rules"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/stamp"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

var noon = time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func manifest(i int) []byte { return fmt.Appendf(nil, "manifest %d", i) }

func treeOf(size int) *stamp.Tree {
	leaves := make([]wire.Digest, size)
	for i := range leaves {
		leaves[i] = wire.DigestOf(manifest(i))
	}
	return stamp.NewTree(leaves)
}

func newAuthority() (*localtsa.Authority, *stamp.Checker) {
	authority := must(localtsa.New("test"))
	authority.SetTime(noon)
	return authority, stamp.NewChecker(pinning(authority))
}

func pinning(authorities ...*localtsa.Authority) *rules.Anchors {
	anchors := new(rules.Anchors)
	for _, authority := range authorities {
		anchors.TimestampAuthorities = append(anchors.TimestampAuthorities, authority.Certificate().Raw)
	}
	return anchors
}

func check(checker *stamp.Checker, data, manifest []byte) (stamp.Result, error) {
	parsed, err := stamp.Parse(data)
	if err != nil {
		return stamp.Result{}, err
	}
	return checker.Check(parsed, manifest)
}

func TestEachRecordCoversItsOwnManifestUnderOneCheckOfTheToken(t *testing.T) {
	for _, size := range []int{1, 2, 3, 7, 8, 9, 1000} {
		authority, checker := newAuthority()
		tree := treeOf(size)
		token := must(authority.Token(tree.Root()))
		for i := range size {
			record := tree.Record(i, token)
			want := stamp.Result{At: wire.TimeOf(noon), Authority: "test", Trusted: true, Chain: stamp.Chain{token}}
			if got, err := check(checker, record, manifest(i)); !reflect.DeepEqual(got, want) {
				t.Fatalf("%d of %d: %+v, %v", i, size, got, err)
			}
			if _, err := check(checker, record, manifest(i^1)); err == nil {
				t.Fatalf("%d of %d also covers its neighbour", i, size)
			}
		}
		if checker.TokensChecked() != 1 {
			t.Errorf("the token of %d records was checked %d times", size, checker.TokensChecked())
		}
	}
}

func TestTheShapeOfTheTreeStays(t *testing.T) {
	const want = "sha256:2e62ba562c33e8c9e7c16f43a461455118bbafb4b42ba9c05ddfc061327ac034" // worked out with another program
	if got := treeOf(7).Root().String(); got != want {
		t.Errorf("got %s; archives hold tokens over %s", got, want)
	}
}

// Some bytes, such as the list of algorithms, are signed by nobody and mean nothing.
func TestNoChangedBitMovesATrustedTime(t *testing.T) {
	authority, checker := newAuthority()
	tree := treeOf(3)
	record := tree.Record(0, must(authority.Token(tree.Root())))
	want := must(check(checker, record, manifest(0)))
	certificate := authority.Certificate().Raw
	certificateAt := bytes.Index(record, certificate)
	harmless := 0
	for place := range record {
		changed := slices.Clone(record)
		changed[place] ^= 1 << (place % 8)
		got, _ := check(checker, changed, manifest(0))
		if got.Trusted && (got.At != want.At || got.Authority != want.Authority) {
			t.Errorf("byte %d: %+v", place, got)
		}
		inCertificate := certificateAt <= place && place < certificateAt+len(certificate) // the pinned one then serves
		if got.Trusted && !inCertificate {
			harmless++
		}
		if _, err := stamp.Parse(record[:place]); err == nil {
			t.Errorf("the first %d bytes were taken for a stamp", place)
		}
	}
	if harmless > 32 {
		t.Errorf("%d of %d bytes can change unseen", harmless, len(record))
	}
	if _, err := stamp.Parse(append(record, 0)); err == nil {
		t.Error("a byte after the end was passed over")
	}
}

func TestAnOversizedStampIsRefusedUnread(t *testing.T) {
	large := make([]byte, stamp.MaxBytes+1)
	var err error
	allocations := testing.AllocsPerRun(1, func() { _, err = stamp.Parse(large) })
	if err == nil || !strings.Contains(err.Error(), "limit of 1 MiB") || allocations > 0 {
		t.Errorf("got %v after %v allocations", err, allocations)
	}
}

// No input is a trusted stamp of another time than the one that was signed.
func FuzzParse(f *testing.F) {
	authority, _ := newAuthority()
	tree := treeOf(3)
	token := must(authority.Token(tree.Root()))
	f.Add(token)
	f.Add(tree.Record(0, token))
	f.Add(renew(tree.Record(0, token), authority))
	for _, name := range []string{"bare-reply.tsr", "stamped-in-a-wide-list.odexa.tar.zst.ers", "rsa-under-an-intermediate.odexa.tar.zst.ers"} {
		f.Add(must(os.ReadFile(filepath.Join("..", "..", "..", "fixtures", "dated", name))))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		parsed, err := stamp.Parse(data)
		if err != nil {
			return
		}
		if !bytes.Contains(data, parsed.Token()) || parsed.Covers([]byte("never stamped")) {
			t.Fatal("the stamp has a token from elsewhere, or covers what was never stamped")
		}
		result, _ := stamp.NewChecker(pinning(authority)).CheckToken(parsed.Token())
		if result.Trusted && result.At != wire.TimeOf(noon) {
			t.Fatalf("trusted as of %s", result.At)
		}
	})
}
