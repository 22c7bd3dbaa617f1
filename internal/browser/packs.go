package browser

import (
	"context"
	"fmt"
	"strings"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/packsums"
	"github.com/odexaevidence/odexa-evidence/internal/report"
	"github.com/odexaevidence/odexa-evidence/internal/report/packindex"
	"github.com/odexaevidence/odexa-evidence/internal/text"
	"github.com/odexaevidence/odexa-evidence/metrics"
)

// pack is a chosen pack. Dir is what the page calls it.
type pack struct {
	packsums.Pack
	choice int
	// list is the digest of its SHA256SUMS, or nil if that cannot be read.
	list   *wire.Digest
	claims packindex.Claims
}

func newPack(found packsums.Pack, choice int) *pack {
	p := &pack{Pack: found, choice: choice}
	if p.Dir == "." { // its contents were dropped, without their folder
		p.Dir = "pack"
	}
	for _, f := range p.Files {
		if f.Path == packsums.SumsFile {
			p.list = digestOf(f)
		}
	}
	return p
}

// replaces says that p is the earlier pack, chosen again. A browser cannot read a
// file that has changed since it was chosen, so a pack that was made anew has no list.
func (p *pack) replaces(earlier *pack) bool {
	return p.Dir == earlier.Dir && (earlier.list == nil || sameDigest(p.list, earlier.list))
}

// claimedDoubts returns what the index of the bundle's pack says against it.
func (b *stampedBundle) claimedDoubts() metrics.Doubts {
	if b.pack == nil {
		return metrics.Doubts{}
	}
	return b.pack.claims.Bundles[strings.TrimPrefix(b.Path, b.pack.Dir+"/")]
}

// checkPack compares a pack with its list, and takes in the doubts of its index.
func (c *checker) checkPack(ctx context.Context, p *pack) {
	card := Pack{Kind: "pack", Name: text.Plain(p.Dir)}
	result, err := p.Check(ctx)
	if err == nil {
		p.claims, err = packindex.ClaimsOf(p.Pack)
	}
	for _, line := range result.Lines() {
		card.Lines = append(card.Lines, text.Plain(line))
	}
	if result.Digest != nil {
		card.Digest, card.Advice = result.Digest.String(), packsums.Unsigned
	}
	if err != nil {
		card.Lines = append(card.Lines, sentence(err.Error()))
	}
	switch {
	case !result.Matches():
		c.totals.changedPacks++
		card.Tone, card.Outcome = report.Bad, "The pack does not match its "+packsums.SumsFile+"."
	case err != nil:
		c.totals.unchecked = append(c.totals.unchecked, "Not checked: the pack "+card.Name+".")
		card.Tone, card.Outcome = report.Warning, "The pack could not be checked."
	default:
		card.Tone = report.Neutral
		card.Outcome = fmt.Sprintf("The pack has the %s of its %s.",
			text.Count(result.Listed, "file"), packsums.SumsFile)
	}

	claimed := p.claims.Tally()
	c.totals.claimed.Add(claimed)
	c.totals.selection = c.totals.selection || p.claims.Selection
	if doubts := claimed.Doubts(); len(doubts) > 0 {
		card.Lines = append(card.Lines, "Its index gives reason for doubt: "+report.DoubtList(doubts)+".")
		if card.Tone == report.Neutral {
			card.Tone = report.Warning
		}
	}
	c.send(card)
}
