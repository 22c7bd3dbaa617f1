package cmdutil

import (
	"fmt"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/odexaevidence/odexa-evidence/internal/files"
)

// Command describes a command that does something.
type Command struct {
	Name     string
	Usage    string // one line, for lists of commands
	Operands string // such as "ORIGIN KEY", "[DIR]" or "BUNDLE..."; their number is checked, and see [pathOperands]
	// TakesBuckets lets an operand be an s3:// URL.
	TakesBuckets bool
	About        string   // a paragraph for the command's own help
	Examples     []string // without the program's name
	Flags        []cli.Flag
	Required     []string // the flags that must be given
	Run          func(*Call) error
}

const exampleHeading = "Example:\n  "

// Build adds --json, and closes the library's traps: its help subcommand would
// swallow an operand named "help", and its own checks print to standard output.
func (spec Command) Build() *cli.Command {
	description := exampleHeading + Name + " " + strings.Join(spec.Examples, "\n  "+Name+" ")
	if spec.About != "" {
		description = spec.About + "\n\n" + description
	}
	return &cli.Command{
		Name:        spec.Name,
		Usage:       spec.Usage,
		ArgsUsage:   spec.Operands,
		Description: description,
		Flags: append(slices.Clip(spec.Flags),
			SwitchFlag("json", "print JSON Lines, and nothing else, on standard output")),
		HideHelpCommand: true,
		OnUsageError:    onUsageError,
		Action: func(ctx *cli.Context) error {
			c := &Call{ctx, ctx.Context.Value(sessionKey{}).(*session)}
			c.paths = append(spec.flagPaths(c), spec.operandPaths(c)...)
			if err := spec.checkUsage(c); err != nil {
				return err
			}
			spec.warnOfRepeats(c)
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
		return c.UsageError("unexpected argument %s", quoteTyped(c.Args().Get(len(names))))
	}
	for _, operand := range spec.operandPaths(c) {
		if err := refuseURL(c.Context, operand.source, operand.path); err != nil {
			return err
		}
	}
	for _, flag := range spec.Flags {
		if err := checkValue(c, flag); err != nil {
			return err
		}
	}
	for _, typed := range c.paths {
		if err := files.CheckName(typed.path); err != nil {
			return c.UsageError("%s %v", typed.source, err)
		}
	}
	return c.Require(spec.Required...)
}

// checkValue refuses an empty value, so that an unset variable in a script
// cannot switch a check off.
func checkValue(c *Call, flag cli.Flag) error {
	switch flag := flag.(type) {
	case *cli.StringFlag:
		value := c.String(flag.Name)
		if files.HoldsSecret(value) { // the command line has none, so the environment gave it
			return fmt.Errorf("$%s: %w", strings.Join(flag.EnvVars, " or $"), files.ErrSecretAsName)
		}
		if value == "" && c.Typed(flag.Name) {
			return c.UsageError("--%s is empty", flag.Name)
		}
	case *cli.StringSliceFlag:
		if slices.Contains(c.line.valuesOf(flag.Name), "") {
			return c.UsageError("--%s is empty", flag.Name)
		}
	}
	return nil
}

func (spec Command) warnOfRepeats(c *Call) {
	for _, flag := range c.Command.Flags {
		name := flag.Names()[0]
		values := c.line.valuesOf(name)
		switch flag.(type) {
		case *cli.StringSliceFlag:
			continue
		case *cli.BoolFlag:
			values = slices.Compact(values)
		}
		if len(values) > 1 {
			c.Warn("warning: --%s was given more than once; only the last counts", name)
		}
	}
}

// Group describes a command that only holds others.
func Group(name, usage string, members ...*cli.Command) *cli.Command {
	first := members[0].Description
	return &cli.Command{
		Name: name, Usage: usage, Description: first[strings.Index(first, exampleHeading):],
		Subcommands: members, Action: needCommand, OnUsageError: onUsageError,
	}
}
