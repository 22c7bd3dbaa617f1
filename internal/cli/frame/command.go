package frame

import (
	"os"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"
)

// Command describes a command that does something.
type Command struct {
	Name     string
	Usage    string   // one line, for lists of commands
	Operands string   // such as "ORIGIN KEY", "[DIR]" or "BUNDLE..."; their number is checked
	About    string   // a paragraph for the command's own help
	Examples []string // without the program's name
	Flags    []cli.Flag
	Required []string // the flags that must be given
	Run      func(*Call) error
}

const exampleHeading = "Example:\n  "

// build adds --json, and closes the library's traps: its help subcommand would
// swallow an operand named "help", and its own checks print to standard output.
func (spec Command) Build() *cli.Command {
	description := exampleHeading + Name + " " + strings.Join(spec.Examples, "\n  "+Name+" ")
	if spec.About != "" {
		description = spec.About + "\n\n" + description
	}
	return &cli.Command{
		Name:            spec.Name,
		Usage:           spec.Usage,
		ArgsUsage:       spec.Operands,
		Description:     description,
		Flags:           append(slices.Clip(spec.Flags), SwitchFlag("json", "print JSON Lines, and nothing else, on standard output")),
		HideHelpCommand: true,
		OnUsageError:    onUsageError,
		Action: func(ctx *cli.Context) error {
			c := &Call{ctx, ctx.Context.Value(sessionKey{}).(*session)}
			if err := spec.checkUsage(c); err != nil {
				return err
			}
			return spec.Run(c)
		},
	}
}

func (spec Command) checkUsage(c *Call) error {
	names := strings.Fields(spec.Operands)
	if c.NArg() < len(names) && !strings.HasPrefix(names[c.NArg()], "[") {
		return c.UsageError("%s is missing", strings.TrimSuffix(names[c.NArg()], "..."))
	}
	if c.NArg() > len(names) && !strings.Contains(spec.Operands, "...") {
		return c.UsageError("unexpected argument %q", c.Args().Get(len(names)))
	}
	// An unset variable in a script must not switch a check off.
	for _, flag := range spec.Flags {
		if text, ok := flag.(*cli.StringFlag); ok && !slices.ContainsFunc(text.EnvVars, isSetButEmpty) && c.IsSet(text.Name) && c.String(text.Name) == "" {
			return c.UsageError("--%s is empty", text.Name)
		}
	}
	return c.Require(spec.Required...)
}

func isSetButEmpty(variable string) bool {
	value, set := os.LookupEnv(variable)
	return set && value == ""
}

// Group describes a command that only holds others.
func Group(name, usage string, members ...*cli.Command) *cli.Command {
	first := members[0].Description
	return &cli.Command{Name: name, Usage: usage, Description: first[strings.Index(first, exampleHeading):], Subcommands: members, Action: needCommand, OnUsageError: onUsageError}
}
