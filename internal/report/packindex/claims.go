package packindex

import (
	"bytes"
	"html"
	"regexp"
	"slices"

	"github.com/go-json-experiment/json"

	"github.com/odexaevidence/odexa-evidence/internal/answer"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/metrics"
)

// Claims is the doubts that the maker of a pack knew of, and its bundles alone may
// not show. They are not signed, but they can only make an answer less clean.
type Claims struct {
	// Pack has the doubts about the pack as a whole.
	Pack []answer.Doubt `json:"pack,omitzero"`
	// Bundles has those about each bundle, by its name in the pack.
	Bundles map[string]metrics.Doubts `json:"bundles,omitzero"`
}

func (v *view) claims() Claims {
	c := Claims{Bundles: map[string]metrics.Doubts{}}
	if len(v.Untrusted) > 0 {
		c.Pack = append(c.Pack, answer.Untrusted)
	}
	rows := slices.Concat(v.Agreements, v.EarlierProofs)
	for _, parting := range v.Partings {
		rows = append(rows, parting.Earlier, parting.Later)
	}
	for _, row := range rows {
		if row.Bundle != "" && row.Doubts != (metrics.Doubts{}) {
			c.Bundles[row.Bundle] = row.Doubts
		}
	}
	return c
}

func (c Claims) encode() string { return string(wire.Encode(c)) }

var claimsTag = regexp.MustCompile(`<meta name="odexa-doubts" content="([^"]*)">`)

// caveats is how an index without that tag, which the first packs have, words each doubt.
var caveats = []struct {
	doubt answer.Doubt
	words string
}{
	{answer.Fallbacks, `<p class="caveat">Here by an older snapshot`},
	{answer.Forks, `<section id="forks">`},
	{answer.Untrusted, `<section id="left-out">`},
}

// Read returns the claims of a pack's index.html.
func Read(page []byte) (c Claims, err error) {
	if tag := claimsTag.FindSubmatch(page); tag != nil {
		err = json.Unmarshal([]byte(html.UnescapeString(string(tag[1]))), &c)
		return c, err
	}
	for _, caveat := range caveats {
		if bytes.Contains(page, []byte(caveat.words)) {
			c.Pack = append(c.Pack, caveat.doubt)
		}
	}
	return c, nil
}
