package packindex

import (
	"bytes"
	"html"
	"os"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/odexaevidence/odexa-evidence/internal/answer"
	"github.com/odexaevidence/odexa-evidence/metrics"
)

func written(t *testing.T, index Index) []byte {
	var page bytes.Buffer
	if err := index.Write(&page); err != nil {
		t.Fatal(err)
	}
	return page.Bytes()
}

func TestReadFindsTheDoubtsThatWereWritten(t *testing.T) {
	const awkward = `bundles/"<&>.zst`
	want := Claims{Pack: []answer.Doubt{answer.Untrusted}, Bundles: map[string]metrics.Doubts{
		awkward:   {Refused: 2, Refusal: "key_compromised", StopsBefore: time.Date(2026, 3, 8, 0, 0, 0, 0, time.UTC)},
		"earlier": {Rollbacks: 1},
		"side":    {Forks: 1},
	}}
	row := func(name string) Row { return Row{Bundle: name, Doubts: want.Bundles[name]} }
	got, err := readClaims(written(t, Index{
		Agreements:    []Row{row(awkward), row("clean")},
		Untrusted:     []Row{{}},
		EarlierProofs: []Row{row("earlier")},
		Divergences:   []Divergence{{Earlier: row("side"), Later: Row{OtherPrincipal: true}}},
	}))
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v", got, err)
	}
	all := []answer.Doubt{answer.Fallbacks, answer.Forks, answer.Stale, answer.Untrusted}
	if doubts := got.Tally().Doubts(); !slices.Equal(doubts, all) {
		t.Errorf("got the doubts %q", doubts)
	}
}

func TestAnAgreementsIDClaimsNothing(t *testing.T) {
	id := `<section id="forks"><meta name="odexa-doubts" content="x">`
	got, err := readClaims(written(t, Index{Principal: id, Agreements: []Row{{AgreementID: id, Bundle: "b"}}}))
	if err != nil || len(got.Tally().Doubts()) > 0 {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestReadFindsTheDoubtsOfTheFrozenPacks(t *testing.T) {
	for pack, want := range map[string][]answer.Doubt{
		"fallback": {answer.Fallbacks, answer.Forks},
		"left-out": {answer.Untrusted},
	} {
		page, err := os.ReadFile("../../../fixtures/pack/" + pack + "/index.html")
		if err != nil {
			t.Fatal(err)
		}
		if got, err := readClaims(page); err != nil || !slices.Equal(got.Tally().Doubts(), want) {
			t.Errorf("%s: got %+v, %v", pack, got, err)
		}
	}
}

func TestClaimsThatCouldMisleadAreRefused(t *testing.T) {
	for _, claims := range []string{
		`{"pack":`,
		`{"pack":["none at all"]}`,
		`{"bundles":{"b":{"rollbacks":-1}}}`,
		`{"bundles":{"b":{"refused":1,"refusal":"But all is well"}}}`,
	} {
		if got, err := readClaims([]byte(`<meta name="odexa-doubts" content="` + html.EscapeString(claims) + `">`)); err == nil {
			t.Errorf("%s gave %+v", claims, got)
		}
	}
}
