package inputs

import (
	"os"

	"github.com/urfave/cli/v2"

	"github.com/odexaevidence/odexa-evidence/internal/authority"
	"github.com/odexaevidence/odexa-evidence/internal/authority/tsa"
	"github.com/odexaevidence/odexa-evidence/internal/cli/frame"
	"github.com/odexaevidence/odexa-evidence/stamp"
)

// The password has no flag, since other users can read a command line.
const tsaPasswordVariable = "ODEXA_TSA_PASSWORD"

// TSAFlags are the flags that [TSA] reads.
func TSAFlags() []cli.Flag {
	return []cli.Flag{
		frame.TextFlag("tsa", "the timestamp authority's `URL`; to log in, write https://USER@HOST and set $"+tsaPasswordVariable),
		frame.CAFlag(),
	}
}

// TSA returns the timestamp authority that the command line names. There is no default.
func TSA(c *frame.Call) (stamp.Authority, error) {
	if err := c.Require("tsa"); err != nil {
		return stamp.Authority{}, err
	}
	address, err := tsa.ParseURL(c.String("tsa"))
	if err != nil {
		return stamp.Authority{}, c.UsageError("--tsa: %v", err)
	}
	client, err := authority.NewClient(c.String("ca"))
	if err != nil {
		return stamp.Authority{}, err
	}
	password := os.Getenv(tsaPasswordVariable)
	_, passwordInURL := address.User.Password()
	if address.Scheme == "http" && (password != "" || passwordInURL) {
		c.Warn("warning: the password goes to %s unencrypted; use https:// if the authority offers it", address.Host)
	}
	return stamp.Authority{URL: address.String(), Client: client, Password: password}, nil
}
