package cli

import (
	"embed"
	"io"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/odexaevidence/odexa-evidence/internal/cli/auditing"
	"github.com/odexaevidence/odexa-evidence/internal/cli/cmdutil"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/metrics"
)

//go:embed completion
var completionScripts embed.FS

var shells = []string{"bash", "fish", "zsh"}

func completionCommand() *cli.Command {
	return cmdutil.Command{
		Name:     "completion",
		Usage:    "print a script that completes commands and flags in bash, zsh or fish",
		Operands: "SHELL",
		About:    "Load it from your shell's start-up file: source <(" + cmdutil.Name + " completion bash)",
		Examples: []string{"completion fish > ~/.config/fish/completions/odexa-evidence.fish"},
		Run: func(c *cmdutil.Call) error {
			script, err := completionScripts.ReadFile("completion/" + c.Args().First())
			if err != nil {
				return c.UsageError("there is no script for %q; the shells are %s",
					c.Args().First(), strings.Join(shells, ", "))
			}
			c.Result(struct {
				Script string `json:"script"`
			}{string(script)}, func(w io.Writer) { w.Write(script) })
			return nil
		},
	}.Build()
}

// completeCommand answers the scripts. The library's own completion stays off:
// it is a flag that, as the last argument of any command, skips the command and
// exits 0, and a sender chooses file names.
func completeCommand() *cli.Command {
	hidden := cmdutil.Command{
		Name:     "__complete",
		Operands: "WORD...", // the last is being typed, and has a = before it so that it is never empty
		Run: func(c *cmdutil.Call) error {
			words := c.Args().Slice()
			typed := strings.TrimPrefix(words[len(words)-1], "=")
			for _, candidate := range candidates(c.App.Commands, words[:len(words)-1], typed) {
				if strings.HasPrefix(candidate, typed) {
					c.Printf("%s\n", candidate)
				}
			}
			return nil
		},
	}.Build()
	hidden.Hidden = true
	return hidden
}

// candidates returns nothing where a file name belongs.
func candidates(top []*cli.Command, before []string, typed string) []string {
	found := &cli.Command{Subcommands: top}
	var previous string
	for _, previous = range before {
		if next := found.Command(previous); next != nil {
			found = next
		}
	}
	flag, isFlag := strings.CutPrefix(previous, "--")
	switch {
	case isFlag && cmdutil.TakesValue(found, nil, flag):
		return choices(flag, typed)
	case strings.HasPrefix(typed, "-"):
		return cmdutil.FlagNames(found)
	case found.Name == "completion":
		return shells
	}
	return cmdutil.CommandNames(found)
}

func choices(flag, typed string) (values []string) {
	switch flag {
	case "csv":
		return auditing.CSVTables
	case "profile":
		for _, profile := range wire.Profiles() {
			values = append(values, profile.String())
		}
	case "fail-on":
		for _, kind := range metrics.SelectionNames() {
			values = append(values, typed[:strings.LastIndexByte(typed, ',')+1]+kind)
		}
	}
	return values
}
