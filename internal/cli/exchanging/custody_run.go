package exchanging

import (
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/urfave/cli/v2"

	"github.com/odexaevidence/odexa-evidence/exchange/custody"
	"github.com/odexaevidence/odexa-evidence/internal/cli/cmdutil"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/workspace"
)

// runStarted is the one result of `custody run`, printed once it is at work.
type runStarted struct {
	Dir string `json:"custody_dir"`
}

func custodyRunCommand() *cli.Command {
	return asKeeper(cmdutil.Command{
		Name:     "run",
		Usage:    "make checkpoints, release copies in time and send reports, until interrupted",
		Operands: "FOLDER",
		About: "FOLDER may be a workspace, or an empty folder that is to become one. The other commands\n" +
			"work while it runs. It logs to standard error, and outlives an outage, a lost key and a\n" +
			"damaged folder. Have a supervisor restart it.",
		Examples: []string{"custody run deal" + custodyIdentity},
	}, func(k keeper) error {
		// A closed terminal or a rotated log must not stop the deletions.
		signal.Ignore(syscall.SIGHUP)
		log, folder, place := serverLog(k.Call), k.Args().First(), k.place()
		k.Options.Log, k.Options.MustExist, k.Client = log, false, watchAgent(k.Call, log)
		// `agent collect` may be making the workspace just now, so it is looked for last.
		if !k.IsSet("dir") && (isEmptyFolder(folder) || workspace.Is(folder)) {
			k.Resultf(runStarted{folder}, "keeping the copies in %s", folder)
			return k.RunWorkspace(k.Ctx(), folder)
		}
		// A mistyped name must not pass for a folder with nothing due.
		if _, err := os.Stat(folder); err != nil && !place.Exists() {
			return fmt.Errorf(
				"%w; name an agreement's folder or a workspace, or make an empty folder for a new workspace", err)
		}
		if !place.Exists() {
			if err := k.visit(place, visit{use: func(custody.Place, *custody.Executor) error { return nil }}); err != nil {
				return err
			}
		}
		k.Options.MustExist = true
		k.Resultf(runStarted{place.Dir()}, "keeping the copies in %s", place.Dir())
		k.Run(k.Ctx(), place)
		return nil
	})
}

func isEmptyFolder(dir string) bool {
	entries, err := os.ReadDir(dir)
	return err == nil && len(entries) == 0
}
