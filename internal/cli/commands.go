package cli

import (
	"slices"

	"github.com/urfave/cli/v2"

	"github.com/odexaevidence/odexa-evidence/internal/cli/archiving"
	"github.com/odexaevidence/odexa-evidence/internal/cli/auditing"
	"github.com/odexaevidence/odexa-evidence/internal/cli/demo"
	"github.com/odexaevidence/odexa-evidence/internal/cli/exchanging"
	"github.com/odexaevidence/odexa-evidence/internal/cli/exporting"
)

// commands lists the top-level commands, in the order that help shows them.
func commands() []*cli.Command {
	return slices.Concat(
		category("Auditing",
			demo.Command(run), auditing.TrustCommand(), auditing.VerifyCommand(), auditing.MetricsCommand(),
			auditing.InspectCommand(), auditing.ReportCommand(), auditing.StampCommand()),
		category("Archiving", archiving.AuditCommand(), archiving.ImportCommand(), archiving.ArchiveCommand()),
		category("Exporting", exporting.KeygenCommand(), exporting.StoreCommand(), exporting.ShipCommand(),
			exporting.BuildCommand()),
		category("Running the exchange",
			exchanging.OriginCommand(), exchanging.ServiceCommand(), exchanging.ServeCommand(),
			exchanging.GatewayCommand(), exchanging.AgentCommand(), exchanging.CustodyCommand(),
			exchanging.PaymentCommand()),
		category("Setting up", completionCommand()),
	)
}

func category(name string, members ...*cli.Command) []*cli.Command {
	for _, member := range members {
		member.Category = name
	}
	return members
}
