package trustfile_test

import (
	"bytes"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/odexaevidence/odexa-evidence/bundle"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/claims"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/rules"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/trustfile"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/verifier"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

const dated = "../../../fixtures/dated/"

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func run(t *testing.T, name string, anchors *rules.Anchors) (*claims.Facts, error) {
	src := must(bundle.Open(name + bundle.Extension))
	defer src.Close()
	config := verifier.Config{Anchors: anchors}
	if record, err := os.ReadFile(name + bundle.Extension + ".ers"); err == nil {
		config.Stamps = [][]byte{record}
	}
	return verifier.Run(t.Context(), src, config)
}

func judgement(facts *claims.Facts) []any {
	all := []any{facts.Stamp, facts.Compromised, facts.Withdrawn, facts.Chain.Newest().Digest}
	for _, party := range facts.Parties.Listed {
		all = append(all, facts.Pinned(party.PartyID))
	}
	return all
}

func cutFor(facts *claims.Facts, anchors *rules.Anchors) []byte {
	var needs trustfile.Needs
	needs.Add(facts)
	return needs.Cut(anchors)
}

func TestACutJudgesEveryValidVectorAsTheWholeFileDoes(t *testing.T) {
	valid := 0
	for _, path := range append(must(filepath.Glob(dated+"*.trust.json")), must(filepath.Glob(dated+"../format1/cases/*.trust.json"))...) {
		name := strings.TrimSuffix(path, ".trust.json")
		whole := must(trustfile.Load(path)).Anchors()
		want, err := run(t, name, whole)
		if err != nil {
			continue
		}
		valid++
		got, err := run(t, name, must(trustfile.Parse(cutFor(want, whole))).Anchors())
		if err != nil || !reflect.DeepEqual(judgement(got), judgement(want)) {
			t.Errorf("%s: another judgement, or %v", name, err)
		}
	}
	if valid < 40 {
		t.Errorf("only %d vectors were tried", valid)
	}
}

func TestACutNamesNobodyElseAndLiftsNoLimit(t *testing.T) {
	const name = dated + "pinned-for-the-principal"
	file := must(trustfile.Load(name + ".trust.json"))
	facts := must(run(t, name, file.Anchors()))
	want := cutFor(facts, file.Anchors())

	stranger := must(trustfile.Load(dated + "agent-key-lost-no-stamp.trust.json")).Origins[0].Parties[0].JWK
	origin := &file.Origins[0]
	agent := &origin.Parties[slices.IndexFunc(origin.Parties, func(pin trustfile.Pin) bool { return pin.PartyID == "agent" })]
	agent.PrincipalIDs = append(agent.PrincipalIDs, "another-company")
	origin.Parties = append(origin.Parties, trustfile.Pin{PartyID: "rival", JWK: stranger, PrincipalIDs: []wire.ID{"another-company"}})
	file.Origins = append(file.Origins, trustfile.Origin{Origin: "https://other.example"})
	file.RevokedKeys = append(file.RevokedKeys, stranger.Thumbprint())
	file.CompromisedKeys = append(file.CompromisedKeys, trustfile.Compromise{Thumbprint: stranger.Thumbprint()})
	anchors := file.Anchors()
	before := trustfile.Of(anchors).Text()
	if got := cutFor(facts, anchors); !bytes.Equal(got, want) {
		t.Errorf("got %s\nwant %s", got, want)
	}
	if !bytes.Equal(trustfile.Of(anchors).Text(), before) {
		t.Error("the cut changed the anchors")
	}

	anchors.Origins[origin.Origin].Principals["agent"] = []wire.ID{"another-company"}
	_, err := run(t, name, must(trustfile.Parse(cutFor(facts, anchors))).Anchors())
	if err == nil || !strings.Contains(err.Error(), string(wire.UntrustedParty)) {
		t.Errorf("a party that may agree only for another principal gave %v", err)
	}
}
