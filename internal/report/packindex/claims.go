package packindex

import (
	"bytes"
	"errors"
	"fmt"
	"html"
	"io/fs"
	"regexp"
	"slices"

	"github.com/go-json-experiment/json"

	"github.com/odexaevidence/odexa-evidence/internal/answer"
	"github.com/odexaevidence/odexa-evidence/internal/packsums"
	"github.com/odexaevidence/odexa-evidence/internal/report"
	"github.com/odexaevidence/odexa-evidence/metrics"
)

// Claims is the doubts that the maker of a pack knew of, and its bundles alone may
// not show. They are not signed, but they can only make an answer less clean.
type Claims struct {
	// Pack has the doubts about the pack as a whole.
	Pack []answer.Doubt `json:"pack,omitzero"`
	// Bundles has those about each bundle, by its name in the pack.
	Bundles map[string]metrics.Doubts `json:"bundles,omitzero"`
	// Selection says that a filter narrowed the pack. It is read from the page's words.
	Selection bool `json:"-"`
}

func (v *view) claims() Claims {
	c := Claims{Pack: slices.Clone(v.Unarrived), Bundles: map[string]metrics.Doubts{}}
	if len(v.Untrusted) > 0 {
		c.Pack = append(c.Pack, answer.Untrusted)
	}
	rows := slices.Concat(v.Agreements, v.EarlierProofs)
	for _, divergence := range v.Divergences {
		rows = append(rows, divergence.Earlier, divergence.Later)
	}
	for _, row := range rows {
		if row.Bundle != "" && row.Doubts != (metrics.Doubts{}) {
			c.Bundles[row.Bundle] = row.Doubts
		}
	}
	return c
}

// Tally has every doubt that is claimed, and no copies.
func (c Claims) Tally() (t answer.Tally) {
	for _, doubt := range c.Pack {
		t.Doubt(doubt, true)
	}
	for _, doubts := range c.Bundles {
		t.AddDoubts(doubts)
	}
	return t
}

var faultCode = regexp.MustCompile(`^[a-z_]{0,40}$`)

// isSound is false of a count that would cancel a doubt, and of words that an answer would repeat.
func (c Claims) isSound() bool {
	for _, d := range c.Bundles {
		if min(d.Refused, d.Forks, d.Rollbacks) < 0 || d.MissingShipment < 0 || !faultCode.MatchString(string(d.Refusal)) {
			return false
		}
	}
	return !slices.ContainsFunc(c.Pack, func(d answer.Doubt) bool { return report.DoubtList([]answer.Doubt{d}) == "" })
}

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

// maxIndexBytes is enough for about 100,000 agreements.
const maxIndexBytes = 64 << 20

// ClaimsOf reads a pack's index. It leaves it to the pack's list to name one that is missing.
func ClaimsOf(pack packsums.Pack) (c Claims, err error) {
	page, err := pack.Read(packsums.IndexFile, maxIndexBytes)
	if err == nil {
		c, err = readClaims(page)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return c, fmt.Errorf("cannot read %s: %w", packsums.IndexFile, err)
	}
	return c, nil
}

// readClaims returns the claims of a pack's index.html.
func readClaims(page []byte) (c Claims, err error) {
	c.Selection = bytes.Contains(page, []byte(`<p class="caveat">This is a selection`))
	if tag := claimsTag.FindSubmatch(page); tag != nil {
		err = json.Unmarshal([]byte(html.UnescapeString(string(tag[1]))), &c)
		if err != nil || !c.isSound() {
			return Claims{}, errors.New("its list of doubts is damaged, or is of a later release")
		}
		return c, nil
	}
	for _, caveat := range caveats {
		if bytes.Contains(page, []byte(caveat.words)) {
			c.Pack = append(c.Pack, caveat.doubt)
		}
	}
	return c, nil
}
