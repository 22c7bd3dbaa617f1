package inputs

import (
	"os"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/odexaevidence/odexa-evidence/internal/authority"
	"github.com/odexaevidence/odexa-evidence/internal/authority/tsa"
	"github.com/odexaevidence/odexa-evidence/internal/cli/cmdutil"
	"github.com/odexaevidence/odexa-evidence/stamp"
)

// The password has no flag, since other users can read a command line.
const tsaPasswordVariable = "ODEXA_TSA_PASSWORD"

// TSAFlags are the flags that [TSA] reads.
func TSAFlags() []cli.Flag {
	return []cli.Flag{
		cmdutil.TextFlag("tsa",
			"the timestamp authority's `URL`; to log in, write https://USER@HOST and set $"+tsaPasswordVariable),
		cmdutil.CAFlag(),
	}
}

// TSA returns the timestamp authority that the command line names. There is no default.
func TSA(c *cmdutil.Call) (stamp.Authority, error) {
	if err := c.Require("tsa"); err != nil {
		return stamp.Authority{}, err
	}
	password := strings.TrimRight(os.Getenv(tsaPasswordVariable), "\r\n") // as from a secret's file
	named := tsa.Authority{URL: c.String("tsa"), Password: password}
	_, err := named.Address()
	if err != nil {
		return stamp.Authority{}, c.UsageError("--tsa: %v", err)
	}
	named.Client, err = authority.NewClient(c.String("ca"))
	return stamp.Authority(named), err
}
