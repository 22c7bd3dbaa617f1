package cli

import (
	"github.com/urfave/cli/v2"

	"github.com/odexaevidence/odexa-evidence/internal/cli/archiving"
	"github.com/odexaevidence/odexa-evidence/internal/cli/auditing"
	"github.com/odexaevidence/odexa-evidence/internal/cli/demo"
	"github.com/odexaevidence/odexa-evidence/internal/cli/exchanging"
	"github.com/odexaevidence/odexa-evidence/internal/cli/exporting"
)

// commands lists the top-level commands, in the order that help shows them.
func commands() []*cli.Command {
	var all []*cli.Command
	for _, category := range []struct {
		name     string
		commands []*cli.Command
	}{
		{"Auditing", []*cli.Command{
			demo.Command(run), auditing.TrustCommand(), auditing.VerifyCommand(), auditing.MetricsCommand(),
			auditing.InspectCommand(), auditing.ReportCommand(), auditing.StampCommand(),
		}},
		{"Archiving", []*cli.Command{
			archiving.ImportCommand(), archiving.ArchiveCommand(),
		}},
		{"Exporting", []*cli.Command{
			exporting.KeygenCommand(), exporting.StoreCommand(), exporting.BuildCommand(),
		}},
		{"Running the exchange", []*cli.Command{
			exchanging.OriginCommand(), exchanging.ServiceCommand(), exchanging.ServeCommand(),
			exchanging.GatewayCommand(), exchanging.AgentCommand(), exchanging.CustodyCommand(),
			exchanging.PaymentCommand(),
		}},
		{"Setting up", []*cli.Command{completionCommand()}},
	} {
		for _, command := range category.commands {
			command.Category = category.name
			all = append(all, command)
		}
	}
	return all
}
