package policy

import (
	"fmt"
	"strings"
	"testing"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

const site = "https://news.example"

func TestAReservedCharacterKeepsItsEncoding(t *testing.T) {
	spellings := map[string]string{
		"/c%2b+%7e%41(é)": "/c%2B+~A%28%C3%A9%29",
		"/%2B*%2B":        "/%2B%2A%2B",
		"/%252B":          "/%252B",
		"/a?q=%2b+":       "/a?q=%2b+",
	}
	for _, c := range "$&+,:;=@" {
		spellings["/a"+string(c)] = "/a" + string(c)
	}
	for _, c := range "$&+,:;=@!'()*[]?#" {
		spellings[fmt.Sprintf("/a%%%x", c)] = fmt.Sprintf("/a%%%X", c)
	}
	for typed, want := range spellings {
		if got, err := Spell(site, typed); err != nil || got != wire.URL(site+want) {
			t.Errorf("%s is spelt %s, %v; want %s", typed, got, err, want)
		}
	}
	for _, typed := range []string{"/a%2Fb", "/a%3Bx/b", "/a/..%3B", "/%%2B"} {
		if got, err := Spell(site, typed); err == nil {
			t.Errorf("%s is spelt %s, want a refusal", typed, got)
		}
	}
}

func TestNoEncodingSlipsPastARule(t *testing.T) {
	words := wire.Words{"any"}
	spellings := []wire.URL{site + "/c++/", site + "/c%2B%2B/", site + "/c+%2B/"}
	for _, prefix := range spellings {
		document := Document{Rules: []Rule{
			{ResourcePrefixes: []wire.URL{site + "/"}, Actions: words, Purposes: words, Allow: &Allowance{}},
			{ResourcePrefixes: []wire.URL{prefix}, Actions: words, Purposes: words, Deny: true},
		}}
		for _, folder := range spellings {
			_, err := document.Evaluate(&wire.Request{ResourceURL: folder + "a", Actions: words, Purposes: words}, "")
			if err == nil || !strings.Contains(err.Error(), "denies") {
				t.Errorf("a denial of %s gives %v for %s", prefix, err, folder)
			}
		}
	}
}
