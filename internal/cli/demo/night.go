package demo

import (
	"os"
	"path/filepath"

	"github.com/odexaevidence/odexa-evidence/internal/cli/cmdutil"
)

// nightFolder has an archive of the portfolio's last month, with its state and its decisions.
const nightFolder = "night"

// playNight starts and ends in portfolioFolder.
func playNight(d *demo) error {
	folder := filepath.Join("..", nightFolder)
	if err := os.Mkdir(folder, 0o777); err != nil {
		return err
	}
	if err := os.Chdir(folder); err != nil {
		return err
	}
	const files = " --archive evidence.db --trust ../portfolio/trust.json --known known.txt"
	const night = "audit --inbox ../portfolio/inbox --state state" + files
	d.say("\n# One command runs each night. It fails for as long as a case is open.")
	d.say("$ cd ../%s", nightFolder)
	d.show(cmdutil.ExitFlagged, night)

	d.say("\n# One company settles, and another is asked to explain. No figure changes.")
	d.show(cmdutil.ExitSound, "archive decide --principal urn:example:answers --as settled --by Legal --note Compensated"+files)
	d.show(cmdutil.ExitSound, "archive decide --kind gaps --as acknowledged --by Audit --note Asked"+files)
	d.show(cmdutil.ExitSound, night)
	return os.Chdir(filepath.Join("..", portfolioFolder))
}
