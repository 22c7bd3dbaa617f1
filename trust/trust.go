// Package trust reads and edits the trust file: the authority revisions, party
// keys, timestamp authorities and revocations that an auditor brings to a
// bundle. Nothing in a bundle makes itself trusted. Start with [Load].
package trust

import (
	"fmt"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/rules"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/sealed"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/trustfile"
)

//lint:ignore U1000 reached through sealed.Open
type anchors = sealed.Box[rules.Anchors]

// Roots is the contents of a trust file. It never changes, and is safe for
// concurrent use. The zero value trusts nothing.
type Roots struct {
	//lint:ignore U1000 reached through sealed.Open
	anchors
}

// Load reads a trust file, saved as UTF-8 or UTF-16. An error in it names its line.
func Load(path string) (*Roots, error) {
	file, err := trustfile.Load(path)
	if err != nil {
		return nil, err
	}
	return rootsOf(file), nil
}

// Parse reads the text of a trust file, in UTF-8.
func Parse(text []byte) (*Roots, error) {
	file, err := trustfile.Parse(text)
	if err != nil {
		return nil, fmt.Errorf("trust file, %w", err)
	}
	return rootsOf(file), nil
}

// With returns what the roots would be after an edit, such as a revocation
// whose effect is to be tried first. It changes neither r nor any file.
func (r *Roots) With(change func(*Editor) error) (*Roots, error) {
	editor := &Editor{file: trustfile.Of(sealed.Open(r))}
	if err := change(editor); err != nil {
		return nil, err
	}
	return rootsOf(editor.file), nil
}

func rootsOf(file *trustfile.File) *Roots {
	roots := new(Roots)
	sealed.Fill(roots, file.Anchors())
	return roots
}
