// Package browser is the verifier behind verify.html. It sorts the files that a
// reader chose and checks them, with the code that the command line uses. Package
// wasm joins it to JavaScript, and package page builds the one file.
package browser

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/stamp"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/report"
)

// File is one file that the reader chose or dropped.
type File struct {
	// Path is the file's name. For a file of a chosen folder it starts with the
	// folder's name, and has slashes.
	Path string
	// Choice counts the times that the reader had chosen files before.
	Choice int
	Open   func() io.Reader
}

func (f File) inFolder() bool { return strings.Contains(f.Path, "/") }

const (
	packTrustFile  = "trust.json"
	stampExtension = stamp.Suffix
)

// plan is the part that each file plays.
type plan struct {
	trust      []File // there must be exactly one
	kept       []File
	bundles    []stampedBundle
	passedOver []string // each with its reason
}

type stampedBundle struct {
	File
	stamps []File
}

// sortFiles goes by names alone: a wrong guess then ends in a message, never in a verdict.
func sortFiles(chosen []File) *plan {
	p := new(plan)
	var trustFiles, stamps []File
	for _, file := range slices.SortedFunc(slices.Values(chosen), func(a, b File) int { return cmp.Compare(a.Path, b.Path) }) {
		name := strings.ToLower(path.Base(file.Path))
		extension := path.Ext(name)
		switch {
		case strings.HasPrefix(name, "._"):
			p.passOver(file, "it is taken for macOS's notes on another file")
		case extension == ".zst":
			p.bundles = append(p.bundles, stampedBundle{File: file})
		case extension == stampExtension || extension == ".tsr" || extension == ".tst":
			stamps = append(stamps, file)
		case name == packTrustFile || extension == ".json" && !file.inFolder():
			trustFiles = append(trustFiles, file)
		case extension == ".jsonl" && !file.inFolder():
			p.kept = append(p.kept, file)
		case extension == ".html":
			p.passOver(file, "a page is not evidence, so each report is made anew here")
		case name == wire.ManifestPath:
			p.passOver(file, "an extracted bundle cannot be checked here; choose the file that it came from")
		default:
			p.passOver(file, "it is not named like a bundle, a stamp or a trust file")
		}
	}
	p.chooseTrust(trustFiles)
	p.handOutStamps(stamps)
	return p
}

func (p *plan) passOver(file File, reason string) {
	p.passedOver = append(p.passedOver, report.Plain(file.Path)+": "+reason)
}

// chooseTrust prefers the reader's own file to one that came in a folder, and
// then the latest choice.
func (p *plan) chooseTrust(candidates []File) {
	preferred := func(a, b File) int {
		switch {
		case a.inFolder() == b.inFolder():
			return cmp.Compare(b.Choice, a.Choice)
		case a.inFolder():
			return 1
		}
		return -1
	}
	slices.SortStableFunc(candidates, preferred)
	for _, file := range candidates {
		if preferred(file, candidates[0]) == 0 {
			p.trust = append(p.trust, file)
		} else {
			p.passOver(file, "the trust file is "+report.Plain(candidates[0].Path))
		}
	}
}

func (p *plan) trustFile() (File, error) {
	if len(p.trust) > 1 {
		return File{}, fmt.Errorf("both %s and %s could be the trust file; choose the right one by itself", p.trust[0].Path, p.trust[1].Path)
	}
	if len(p.trust) == 0 {
		return File{}, errors.New("there is no trust file yet; choose one, such as trust.json")
	}
	return p.trust[0], nil
}

// ownerOfStamp finds NAME in NAME.ers, and in a further stamp's name such as NAME.2.ers.
var ownerOfStamp = regexp.MustCompile(`(?is)^(.*\.zst)[^/]*$`)

// handOutStamps gives each stamp to the bundle that it is named after. One that was
// chosen by itself also goes to a bundle of that name in any folder, or to the only bundle.
func (p *plan) handOutStamps(stamps []File) {
	owners := map[string][]*stampedBundle{}
	for i := range p.bundles {
		b := &p.bundles[i]
		owners[b.Path] = append(owners[b.Path], b)
		if b.inFolder() {
			alone := path.Base(b.Path)
			owners[alone] = append(owners[alone], b)
		}
	}
	for _, stamp := range stamps {
		found := owners[ownerOfStamp.ReplaceAllString(stamp.Path, "$1")]
		switch {
		case len(found) == 1:
			found[0].stamps = append(found[0].stamps, stamp)
		case len(found) > 1:
			p.passOver(stamp, "several bundles have the name that it belongs to; put it in the folder of its own")
		case len(p.bundles) == 1 && !stamp.inFolder():
			p.bundles[0].stamps = append(p.bundles[0].stamps, stamp)
		default:
			p.passOver(stamp, "a stamp is named like its bundle, with "+stampExtension+" added, and no such bundle was chosen")
		}
	}
}
