package exchanging

import (
	"fmt"
	"io"

	"github.com/urfave/cli/v2"

	"github.com/odexaevidence/odexa-evidence/exchange/origin"
	"github.com/odexaevidence/odexa-evidence/internal/authority"
	"github.com/odexaevidence/odexa-evidence/internal/cli/cmdutil"
	"github.com/odexaevidence/odexa-evidence/internal/text"
)

func originCheckCommand() *cli.Command {
	return cmdutil.Command{
		Name:     "check",
		Usage:    "compare what the origin serves with the site, and the two clocks",
		Operands: "SITE",
		About: "It names a late upload, a changed or missing file, a cache, a wrong clock and a\n" +
			"document near its end, and then exits 3. Run it after each upload, and daily.",
		Examples: []string{"origin check site"},
		Flags:    []cli.Flag{cmdutil.CAFlag()},
		Run:      runOriginCheck,
	}.Build()
}

func runOriginCheck(c *cmdutil.Call) error {
	site, err := origin.Open(c.Args().First(), origin.Options{})
	if err != nil {
		return err
	}
	client, err := authority.NewClient(c.String("ca"))
	if err != nil {
		return err
	}
	checked, err := site.Check(c.Ctx(), client)
	if err != nil {
		return err
	}
	if len(checked.Findings) == 0 {
		c.Resultf(checked, "%s serves the site's %s unchanged and uncached, and the clocks agree",
			checked.Origin, text.Count(checked.Files, "file"))
		return nil
	}
	c.Raise(cmdutil.ExitFlagged)
	c.Result(checked, func(w io.Writer) {
		fmt.Fprintf(w, "%s: %s in %s\n",
			checked.Origin, text.Count(len(checked.Findings), "finding"), text.Count(checked.Files, "file"))
		for _, finding := range checked.Findings {
			fmt.Fprintf(w, "  %s %s: %s\n", finding.Kind, finding.Path, text.Plain(finding.Detail))
		}
	})
	return nil
}
