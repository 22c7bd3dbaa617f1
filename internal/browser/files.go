// Package browser is the verifier behind verify.html. It sorts the files that a
// reader chose and checks them, with the code that the command line uses. Package
// wasm joins it to JavaScript, and package page builds the one file.
package browser

import (
	"path"
	"regexp"
	"strings"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/shipment"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/stamp"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/packsums"
	"github.com/odexaevidence/odexa-evidence/internal/text"
)

// plan is the part that each file plays.
type plan struct {
	packs      []*pack
	bundles    []*stampedBundle
	trustFiles []*file // those that may be one
	kept       []*file
	// unopened has a message for each zip that could not be opened, and for each shipment.
	unopened []string
	skipped  []string // each with its reason
}

type stampedBundle struct {
	*file
	stamps []*file
	// trust is nil if no trust file is this bundle's. noTrust then says why.
	trust   *trustFile
	noTrust error
}

func isBundle(name string) bool { return strings.EqualFold(path.Ext(name), ".zst") }

// sortFiles goes by names alone: a wrong guess then ends in a message, never in a verdict.
func sortFiles(chosen []File) *plan {
	p := new(plan)
	var stamps []*file
	for _, f := range p.gather(chosen) {
		name := strings.ToLower(path.Base(f.Path))
		extension := path.Ext(name)
		switch {
		case shipment.IsName(name):
			p.unopened = append(p.unopened, text.Plain(f.Path+": a shipment holds only what an archive lacks, so it "+
				"cannot be checked here; use `odexa-evidence import`, or ask for a bundle or a pack"))
		case isBundle(name):
			p.bundles = append(p.bundles, &stampedBundle{file: f})
		case extension == stamp.Suffix || extension == ".tsr" || extension == ".tst":
			stamps = append(stamps, f)
		case name == packsums.TrustFile || extension == ".json" && !f.inFolder():
			p.trustFiles = append(p.trustFiles, f)
		case f.pack != nil: // the pack's own check covers it
		case extension == ".jsonl" && !f.inFolder():
			p.kept = append(p.kept, f)
		case extension == ".html":
			p.skip(f.Path, "a page is not evidence, so each report is made anew here")
		case name == wire.ManifestPath:
			p.skip(f.Path, "an extracted bundle cannot be checked here; choose the file that it came from")
		default:
			p.skip(f.Path, "it is not named like a bundle, a stamp or a trust file")
		}
	}
	p.handOutStamps(stamps)
	return p
}

func (p *plan) skip(name, reason string) {
	p.skipped = append(p.skipped, text.Plain(name+": "+reason))
}

// ownerOfStamp finds NAME in NAME.ers, and in a further stamp's name such as NAME.2.ers.
var ownerOfStamp = regexp.MustCompile(`(?is)^(.*\.zst)[^/]*$`)

// handOutStamps gives each stamp to the bundle that it is named after. One that was
// chosen by itself also goes to a bundle of that name in any folder, or to the only bundle.
func (p *plan) handOutStamps(stamps []*file) {
	owners := map[string][]*stampedBundle{}
	for _, b := range p.bundles {
		owners[b.Path] = append(owners[b.Path], b)
		if b.inFolder() {
			alone := path.Base(b.Path)
			owners[alone] = append(owners[alone], b)
		}
	}
	for _, f := range stamps {
		found := owners[ownerOfStamp.ReplaceAllString(f.Path, "$1")]
		switch {
		case len(found) == 1:
			found[0].stamps = append(found[0].stamps, f)
		case len(found) > 1:
			p.skip(f.Path, "several bundles have the name that it belongs to; put it in the folder of its own")
		case len(p.bundles) == 1 && !f.inFolder():
			p.bundles[0].stamps = append(p.bundles[0].stamps, f)
		default:
			p.skip(f.Path, "a stamp is named like its bundle, with "+stamp.Suffix+
				" added, and no such bundle was chosen")
		}
	}
}
