package cli

import (
	"embed"
	"io"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

//go:embed completion
var completionScripts embed.FS

var shells = []string{"bash", "fish", "zsh"}

func completionCommand() *cli.Command {
	return command{
		name:     "completion",
		usage:    "print a script that completes commands and flags in bash, zsh or fish",
		operands: "SHELL",
		about:    "Load it from your shell's start-up file: source <(" + program + " completion bash)",
		examples: []string{"completion fish > ~/.config/fish/completions/odexa-evidence.fish"},
		run: func(c *call) error {
			script, err := completionScripts.ReadFile("completion/" + c.Args().First())
			if err != nil {
				return c.usageError("there is no script for %q; the shells are %s", c.Args().First(), strings.Join(shells, ", "))
			}
			c.result(struct {
				Script string `json:"script"`
			}{string(script)}, func(w io.Writer) { w.Write(script) })
			return nil
		},
	}.build()
}

// completeCommand answers the scripts. The library's own completion stays off:
// it is a flag that, as the last argument of any command, skips the command and
// exits 0, and a sender chooses file names.
func completeCommand() *cli.Command {
	hidden := command{
		name:     "__complete",
		operands: "WORD...", // the last is being typed, and has a = before it so that it is never empty
		run: func(c *call) error {
			words := c.Args().Slice()
			typed := strings.TrimPrefix(words[len(words)-1], "=")
			for _, candidate := range candidates(c.App.Commands, words[:len(words)-1], typed) {
				if strings.HasPrefix(candidate, typed) {
					c.printf("%s\n", candidate)
				}
			}
			return nil
		},
	}.build()
	hidden.Hidden = true
	return hidden
}

// candidates returns nothing where a file name belongs.
func candidates(top []*cli.Command, before []string, typed string) []string {
	found, previous := &cli.Command{Subcommands: top}, ""
	for _, previous = range before {
		if next := found.Command(previous); next != nil {
			found = next
		}
	}
	flag, isFlag := strings.CutPrefix(previous, "--")
	switch {
	case isFlag && takesValue(found, nil, flag):
		return choices(flag, typed)
	case strings.HasPrefix(typed, "-"):
		return flagNames(found)
	case found.Name == "completion":
		return shells
	}
	return commandNames(found)
}

func choices(flag, typed string) (values []string) {
	switch flag {
	case "csv":
		return csvTables
	case "profile":
		for _, profile := range wire.Profiles() {
			values = append(values, profile.String())
		}
	case "fail-on":
		for _, kind := range failOnKinds() {
			values = append(values, typed[:strings.LastIndexByte(typed, ',')+1]+kind)
		}
	}
	return values
}

func commandNames(parent *cli.Command) (names []string) {
	for _, member := range parent.VisibleCommands() {
		names = append(names, member.Name)
	}
	return names
}

func flagNames(command *cli.Command) []string {
	names := []string{"--help"}
	for _, flag := range command.VisibleFlags() {
		names = append(names, "--"+flag.Names()[0])
	}
	slices.Sort(names)
	return slices.Compact(names)
}
