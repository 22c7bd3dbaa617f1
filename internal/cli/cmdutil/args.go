package cmdutil

import (
	"slices"
	"strconv"
	"strings"

	"github.com/urfave/cli/v2"
)

// commandLine is the arguments as they were typed, sorted by what they are.
type commandLine struct {
	commands []string
	flags    []typedFlag
	// rest is "--" and the operands, or else a mistake that is yet to be named.
	rest []string
}

// typedFlag is one use of a flag.
type typedFlag struct {
	name  string
	value string // "true" for a bare switch
	words []string
}

func sortArguments(commands []*cli.Command, args []string) commandLine {
	var line commandLine
	var operands []string
	var found *cli.Command
	wantsHelp := false
	for len(args) > 0 {
		arg := args[0]
		args = args[1:]
		isFlag := strings.HasPrefix(arg, "-") && arg != StdinName
		switch {
		case arg == "--":
			operands = append(operands, args...)
			args = nil
		case isFlag:
			name, value, hasValue := strings.Cut(strings.TrimLeft(arg, "-"), "=")
			if !hasValue && (name == "h" || name == "help") {
				return commandLine{commands: line.commands, rest: []string{"--help"}}
			}
			flag := typedFlag{name: name, value: value, words: []string{arg}}
			switch {
			case hasValue:
			case !TakesValue(found, commands, name):
				flag.value = "true"
			case len(args) == 0: // the library names the missing value
				line.rest = flag.words
				return line
			default:
				flag.value = args[0]
				flag.words = append(flag.words, args[0])
				args = args[1:]
			}
			line.flags = append(line.flags, flag)
		case len(commands) == 0:
			operands = append(operands, arg)
		case arg == "help":
			wantsHelp = true
		default:
			next := slices.IndexFunc(commands, func(c *cli.Command) bool { return c.HasName(arg) })
			if next < 0 { // needCommand names the mistake
				return commandLine{commands: line.commands, rest: append([]string{arg}, args...)}
			}
			found = commands[next]
			line.commands = append(line.commands, arg)
			commands = found.Subcommands
		}
	}
	if wantsHelp {
		return commandLine{commands: line.commands, rest: []string{"--help"}}
	}
	if len(operands) > 0 {
		line.rest = append([]string{"--"}, operands...)
	}
	return line
}

// flagsFirst gives the arguments in the order that the library needs. It stops
// reading flags at the first operand, and would take a later --json for a file.
func (line commandLine) flagsFirst() []string {
	args := slices.Clone(line.commands)
	for _, flag := range line.flags {
		args = append(args, flag.words...)
	}
	return append(args, line.rest...)
}

func (line commandLine) valuesOf(name string) (values []string) {
	for _, flag := range line.flags {
		if flag.name == name {
			values = append(values, flag.value)
		}
	}
	return values
}

// Typed reports whether the command line has the flag. IsSet is also true if only
// the flag's environment variable is there.
func (c *Call) Typed(flag string) bool { return len(c.line.valuesOf(flag)) > 0 }

// wantsJSON is known before the library reads the line, so that a usage error
// is JSON too.
func (line commandLine) wantsJSON() bool {
	values := line.valuesOf("json")
	if len(values) == 0 {
		isMistaken := len(line.rest) > 0 && line.rest[0] != "--"
		return isMistaken && slices.Contains(line.rest, "--json")
	}
	wanted, _ := strconv.ParseBool(values[len(values)-1]) // the library names a bad value
	return wanted
}

// TakesValue looks in the command found so far, and in all that may follow it.
func TakesValue(found *cli.Command, below []*cli.Command, name string) bool {
	takesValue := func(flag cli.Flag) bool {
		return slices.Contains(flag.Names(), name) && flag.(cli.DocGenerationFlag).TakesValue()
	}
	if found != nil && slices.ContainsFunc(found.Flags, takesValue) {
		return true
	}
	return slices.ContainsFunc(below, func(c *cli.Command) bool { return TakesValue(c, c.Subcommands, name) })
}
