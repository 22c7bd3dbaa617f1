package cli

import (
	"path/filepath"
	"slices"
	"testing"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/trustfile"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

func TestAWithdrawalSaysWhichBreachesFallAndCanBeTakenBack(t *testing.T) {
	d := newDesk(t)
	d.env = append(d.env, "ODEXA_ARCHIVE=a.db")
	d.putCase("kept-too-long")
	d.run(0, "retention exceeded", "import", "b.zst")
	file, err := trustfile.Load(filepath.Join(d.dir, "trust.json"))
	d.must(err)
	revisions := file.Origins[0].Authority
	newest := revisions[len(revisions)-1].Parsed()
	next := newest.Body
	next.Revision++
	next.PreviousDigest = &newest.Digest
	next.Services = nil
	d.put("withdrawal.json", string(wire.Encode(next)))

	add := []string{"trust", "add", "withdrawal.json"}
	d.run(0, `(?s)1 of 1 snapshot would fall.*would leave the answers.*\d retention_exceeded`, slices.Concat(add, []string{"--dry-run"})...)
	d.run(0, `"retention":"exceeded"`, "archive", "summary", "--json")
	d.run(0, `(?s)will leave the answers.*to undo: odexa-evidence trust add --undo sha256:`, add...)
	d.run(0, `"trust":"untrusted"`, "archive", "summary", "--json")
	d.run(0, "will enter them", slices.Concat(add, []string{"--undo"})...)
	d.run(0, `"retention":"exceeded"`, "archive", "summary", "--json")
}
