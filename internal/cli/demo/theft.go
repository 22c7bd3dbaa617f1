package demo

import (
	"fmt"
	"net/http/httptest"
	"os"
	"path/filepath"
	"time"

	"github.com/odexaevidence/odexa-evidence/internal/authority/localtsa"
	"github.com/odexaevidence/odexa-evidence/internal/cli/cmdutil"
	"github.com/odexaevidence/odexa-evidence/internal/files"
)

// theftFolder has a trust file of its own, so that the demo's doubts no key.
const theftFolder = "theft"

// playTheft shows a breach that is still accepted after the agent's key is reported stolen.
func playTheft(d *demo) error {
	stamped := time.Now().UTC().Add(-5 * day)
	authority, err := localtsa.New("Demo timestamp authority")
	if err != nil {
		return err
	}
	authority.SetTime(stamped)
	if err := os.Mkdir(theftFolder, 0o777); err != nil {
		return err
	}
	if err := files.WriteBytes(filepath.Join(theftFolder, "tsa.pem"), files.Mode{}, authority.PEM()); err != nil {
		return err
	}
	server := httptest.NewServer(authority)
	defer server.Close()

	const bundle, trust = "theft/breach.odexa.tar.zst", " --trust theft/trust.json"
	d.say("\n# Five days ago the auditor had the breach stamped, here by an authority that the demo runs.")
	d.showQuietly(fmt.Sprintf(
		"build --store provider/store.db --key provider/service.pem --agreement breach --at %s --out %s",
		stamped.Add(-time.Hour).Format(time.RFC3339), bundle))
	d.showQuietly("trust add provider/odexa-service.json" + trust)
	d.showQuietly("trust tsa theft/tsa.pem" + trust)
	d.show(cmdutil.ExitSound, "stamp "+bundle+" --tsa "+server.URL+trust)

	d.say("\n# Now the agent's operator reports that its key was stolen since. The breach still stands.")
	d.showQuietly("trust revoke provider/agent.pem --since " + stamped.Add(2*day).Format(time.DateOnly) + trust)
	d.show(cmdutil.ExitFlagged, "verify "+bundle+" --fail-on findings"+trust)
	return nil
}
