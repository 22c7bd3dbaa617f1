package auditing

import (
	"github.com/urfave/cli/v2"

	"github.com/odexaevidence/odexa-evidence/internal/cli/frame"
)

func TrustCommand() *cli.Command {
	return frame.Group("trust", "keep the trust file that bundles are verified against",
		trustAddCommand(), trustFetchCommand(), trustPinCommand(), trustTSACommand(), trustRevokeCommand(), trustListCommand())
}
