package cli

import "github.com/urfave/cli/v2"

// commands lists the top-level commands, in the order that help shows them.
func commands() []*cli.Command {
	var all []*cli.Command
	for _, category := range []struct {
		name     string
		commands []*cli.Command
	}{
		{"Auditing", []*cli.Command{
			demoCommand(), trustCommand(), verifyCommand(), metricsCommand(), inspectCommand(), reportCommand(),
		}},
		{"Archiving", []*cli.Command{
			importCommand(), archiveCommand(),
		}},
		{"Exporting", []*cli.Command{
			keygenCommand(), buildCommand(),
		}},
		{"Running the exchange", []*cli.Command{
			originCommand(), serviceCommand(), serveCommand(), gatewayCommand(), agentCommand(), custodyCommand(), paymentCommand(),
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
