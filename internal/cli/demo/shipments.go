package demo

import (
	"cmp"
	"os"
	"path/filepath"
	"time"

	"github.com/odexaevidence/odexa-evidence/fixtures"
	"github.com/odexaevidence/odexa-evidence/internal/cli/cmdutil"
)

// shipmentsFolder has a provider, a trust file, shipments and an archive of its own.
const shipmentsFolder = "shipments"

// playShipments ships two nights, and comes back to the demo's folder.
func playShipments(d *demo) error {
	if err := os.MkdirAll(filepath.Join(shipmentsFolder, "provider"), 0o700); err != nil {
		return err
	}
	if err := os.Chdir(shipmentsFolder); err != nil {
		return err
	}
	p, err := fixtures.NewProvider(d.Ctx(), "provider", "storage-free", time.Now().Add(-2*day-time.Hour))
	if err != nil {
		return err
	}
	defer p.Close()
	hold := func(id string) (*fixtures.Agreement, *fixtures.Report) {
		a := p.Agree(id, fixtures.Terms{})
		write := a.Write("original", nil)
		a.Send(a.Deliver(), a.Retrieve(), write, a.Start(write))
		return a, write
	}
	held, heldCopy := hold("held")
	deleted, deletedCopy := hold("deleted")
	deleted.Send(deleted.End(deletedCopy))
	ship := func(flags string) {
		p.Wait(day)
		held.Send(held.Checkpoint(heldCopy))
		d.err = cmp.Or(d.err, p.Save())
		d.show(cmdutil.ExitSound, "ship --store provider/store.db --key provider/service.pem --state provider/state "+
			"--out inbox --at "+p.Now().Format(time.RFC3339)+flags)
	}

	d.say("\n# Every night, a provider ships one file. The first holds everything.")
	d.say("$ cd %s", shipmentsFolder)
	ship(" --full")
	d.say("\n# The second holds one new line, and nothing of the agreement whose copy is gone.")
	ship("")
	d.showQuietly("trust add provider/odexa-service.json")
	d.show(cmdutil.ExitSound, "import inbox --archive evidence.db")
	d.say("$ cd ..")
	return os.Chdir("..")
}
