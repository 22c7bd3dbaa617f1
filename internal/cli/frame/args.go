package frame

import (
	"slices"
	"strings"

	"github.com/urfave/cli/v2"
)

// flagsFirst rewrites args as: command names, flags, "--", operands. The library
// stops reading flags at the first operand, and would take a later --json for a file.
func flagsFirst(commands []*cli.Command, args []string) []string {
	var names, flags, operands []string
	var found *cli.Command
	for i := 0; i < len(args); i++ {
		arg := args[i]
		name := strings.TrimLeft(arg, "-")
		switch {
		case arg == "--":
			operands, i = append(operands, args[i+1:]...), len(args)
		case arg == "-" || name == arg:
			next := slices.IndexFunc(commands, func(c *cli.Command) bool { return c.HasName(arg) })
			if arg == "help" && len(commands) > 0 {
				args = slices.Concat(args, []string{"--help"})
				continue
			}
			if next < 0 && len(commands) > 0 { // a mistake, which needCommand will name
				return append(names, args[i:]...)
			}
			if next < 0 {
				operands = append(operands, arg)
				continue
			}
			found = commands[next]
			names, commands = append(names, arg), found.Subcommands
		case name == "h" || name == "help":
			return append(names, "--help")
		case !TakesValue(found, commands, name):
			flags = append(flags, arg)
		case i+1 == len(args): // the library names the missing value
			return slices.Concat(names, flags, []string{arg})
		default:
			flags, i = append(flags, arg, args[i+1]), i+1
		}
	}
	if len(operands) == 0 {
		return append(names, flags...)
	}
	return slices.Concat(names, flags, []string{"--"}, operands)
}

// TakesValue looks in the command found so far, and in all that may follow it.
func TakesValue(found *cli.Command, below []*cli.Command, name string) bool {
	return found != nil && slices.ContainsFunc(found.Flags, func(flag cli.Flag) bool {
		return slices.Contains(flag.Names(), name) && flag.(cli.DocGenerationFlag).TakesValue()
	}) || slices.ContainsFunc(below, func(c *cli.Command) bool { return TakesValue(c, c.Subcommands, name) })
}

func beforeOperands(args []string) []string {
	if i := slices.Index(args, "--"); i >= 0 {
		return args[:i]
	}
	return args
}
