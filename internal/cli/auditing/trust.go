package auditing

import (
	"github.com/urfave/cli/v2"

	"github.com/odexaevidence/odexa-evidence/internal/cli/cmdutil"
)

func TrustCommand() *cli.Command {
	return cmdutil.Group("trust", "keep the trust file that bundles are verified against",
		trustAddCommand(), trustFetchCommand(), trustPinCommand(), trustTSACommand(),
		trustRevokeCommand(), trustListCommand())
}
