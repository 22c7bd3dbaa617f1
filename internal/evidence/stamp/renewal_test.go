package stamp_test

import (
	"bytes"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/odexaevidence/odexa-evidence/internal/authority/localtsa"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/rules"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/stamp"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

func chainOf(file []byte) stamp.Chain { return must(stamp.Parse(file)).Chain() }

func renew(file []byte, by *localtsa.Authority) []byte {
	tree := stamp.NewTree([]wire.Digest{must(chainOf(file).Leaf())})
	return must(tree.Renew(file, 0, must(by.Token(tree.Root()))))
}

func hour(n int) wire.Time { return wire.TimeOf(noon.Add(time.Duration(n) * time.Hour)) }

func TestWhichTimestampOfAChainGivesTheDate(t *testing.T) {
	authorities := map[rune]*localtsa.Authority{}
	for _, name := range "abcx" {
		authorities[name] = must(localtsa.New(string(name)))
	}
	const none = -1
	for _, c := range []struct {
		name    string
		signers string // x is not pinned
		hours   []int
		thefts  map[rune]int
		want    int
		renewed int
	}{
		{"no theft", "ab", []int{0, 2}, nil, 0, 1},
		{"a theft after the stated time, and no renewal", "a", []int{0}, map[rune]int{'a': 9}, none, 0},
		{"renewed in time", "ab", []int{0, 2}, map[rune]int{'a': 3}, 0, 1},
		{"renewed in the second of the theft", "ab", []int{0, 3}, map[rune]int{'a': 3}, 3, 0},
		{"renewed by itself", "aa", []int{0, 1}, map[rune]int{'a': 3}, none, 0},
		{"renewed by a stranger", "ax", []int{0, 1}, map[rune]int{'a': 3}, none, 0},
		{"past a stranger", "axb", []int{0, 1, 2}, map[rune]int{'a': 3}, 0, 1},
		{"a stranger's stamp", "xb", []int{0, 2}, nil, 2, 0},
		{"each renewed in time", "abc", []int{0, 2, 4}, map[rune]int{'a': 3, 'b': 5}, 0, 2},
		{"the renewal renewed too late", "abc", []int{0, 2, 6}, map[rune]int{'a': 3, 'b': 5}, 6, 0},
		{"a thief's renewal in between", "abc", []int{1, 0, 2}, map[rune]int{'a': 3, 'b': 1}, 1, 1},
		{"a thief's renewal at the end", "ab", []int{2, 0}, map[rune]int{'b': 5}, 2, 0},
		{"a renewal with an earlier time", "ab", []int{2, 1}, nil, 1, 0},
	} {
		anchors := pinning(authorities['a'], authorities['b'], authorities['c'])
		for name, since := range c.thefts {
			// Of two dates for one key the earlier counts.
			for _, at := range []wire.Time{hour(99), hour(since), hour(98)} {
				anchors.CompromisedAuthorities = append(anchors.CompromisedAuthorities,
					rules.CompromisedAuthority{Certificate: authorities[name].Certificate().Raw, Since: at})
			}
		}
		var record []byte
		for i, name := range c.signers {
			authorities[name].SetTime(hour(c.hours[i]).Std())
			if i == 0 {
				record = must(authorities[name].Record(manifest(0)))
			} else {
				record = renew(record, authorities[name])
			}
		}
		got := must(check(stamp.NewChecker(anchors), record, manifest(0)))
		if got.Trusted != (c.want != none) || got.Trusted && got.At != hour(c.want) || len(got.Renewals) != c.renewed {
			t.Errorf("%s: trusted %t at %s, with the renewals %v", c.name, got.Trusted, got.At, got.Renewals)
		}
	}
}

func TestOneTokenRenewsEveryRecordOfEveryChain(t *testing.T) {
	authority, checker := newAuthority()
	batch := treeOf(5)
	token := must(authority.Token(batch.Root()))
	bare := must(authority.Token(wire.DigestOf(manifest(5))))
	twice := renew(must(authority.Record(manifest(6))), authority)
	var leaves []wire.Digest
	for _, chain := range []stamp.Chain{{token}, {bare}, chainOf(twice)} {
		leaves = append(leaves, must(chain.Leaf()))
	}
	tree := stamp.NewTree(leaves)
	renewal := must(authority.Token(tree.Root()))
	isRenewed := func(file []byte, leaf, covered, renewals int) {
		got := must(check(checker, must(tree.Renew(file, leaf, renewal)), manifest(covered)))
		if len(got.Renewals) != renewals || len(got.Skipped) > 0 {
			t.Errorf("manifest %d has the renewals %v, and skips %v", covered, got.Renewals, got.Skipped)
		}
	}
	for i := range 5 {
		isRenewed(batch.Record(i, token), 0, i, 1)
	}
	isRenewed(bare, 1, 5, 1)
	isRenewed(twice, 2, 6, 2)
	if checker.TokensChecked() != 5 {
		t.Errorf("5 tokens took %d checks", checker.TokensChecked())
	}
	if _, err := tree.Renew(bare, 0, renewal); err == nil {
		t.Error("a stamp was renewed under another chain's leaf")
	}
	if _, err := tree.Renew(bare, 1, token); err == nil {
		t.Error("a stamp was renewed by a token over other bytes")
	}
}

func TestABadRenewalEndsTheChainAndCanBeReplaced(t *testing.T) {
	authority, checker := newAuthority()
	once := renew(must(authority.Record(manifest(0))), authority)
	once[len(once)-1] ^= 1 // in the renewal's signature
	record := renew(once, authority)
	got := must(check(checker, record, manifest(0)))
	if !got.Trusted || len(got.Renewals) > 0 || len(got.Skipped) != 1 || !got.Skipped[0].IsRenewal {
		t.Fatalf("trusted %t, with the renewals %v, and skips %v", got.Trusted, got.Renewals, got.Skipped)
	}
	tree := stamp.NewTree([]wire.Digest{must(got.Chain.Leaf())})
	got = must(check(checker, must(tree.Renew(record, 0, must(authority.Token(tree.Root())))), manifest(0)))
	if len(got.Renewals) != 1 || len(got.Skipped) > 0 {
		t.Errorf("the renewals are %v, and it skips %v", got.Renewals, got.Skipped)
	}

	renewal := bytes.Index(record, chainOf(record)[1])
	record[renewal+3]++ // the token's length
	if _, err := stamp.Parse(record); err == nil {
		t.Error("broken framing in a renewal was passed over")
	}
}

func TestNoChangedBitBringsBackAStolenAuthoritysDate(t *testing.T) {
	stolen, _ := newAuthority()
	sound := must(localtsa.New("sound"))
	sound.SetTime(hour(2).Std())
	anchors := pinning(stolen, sound)
	anchors.CompromisedAuthorities = []rules.CompromisedAuthority{{Certificate: stolen.Certificate().Raw, Since: hour(1)}}
	checker, record := stamp.NewChecker(anchors), renew(must(stolen.Record(manifest(0))), sound)
	for place := range record {
		changed := slices.Clone(record)
		changed[place] ^= 1 << (place % 8)
		if got, _ := check(checker, changed, manifest(0)); got.Trusted && got.At != hour(2) {
			t.Errorf("byte %d gives %s", place, got.At)
		}
	}
}

func TestARenewalKeepsToTheLimits(t *testing.T) {
	authority, checker := newAuthority()
	record := must(authority.Record(manifest(0)))
	for range stamp.MaxChain - 1 {
		record = renew(record, authority)
	}
	got := must(check(checker, record, manifest(0)))
	if _, err := got.Chain.Leaf(); len(got.Renewals) != stamp.MaxChain-1 || !errors.Is(err, stamp.ErrChainFull) {
		t.Errorf("%d renewals, and one more gives %v", len(got.Renewals), err)
	}

	wordy := must(localtsa.New(strings.Repeat("n", stamp.MaxBytes/7)))
	record = must(wordy.Record(manifest(0)))
	tree := stamp.NewTree([]wire.Digest{must(chainOf(record).Leaf())})
	_, err := tree.Renew(record, 0, must(wordy.Token(tree.Root())))
	if err == nil || !strings.Contains(err.Error(), "limit of 1 MiB") {
		t.Errorf("a renewal of %d bytes gives %v", len(record), err)
	}
}
