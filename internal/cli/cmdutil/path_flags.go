package cmdutil

import (
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/odexaevidence/odexa-evidence/internal/files"
	"github.com/odexaevidence/odexa-evidence/internal/remotekey"
)

// PathOrURLFlag takes a local path or a URL, from the command line or else from
// one of the environment's variables. A secret given in its place is never shown.
func PathOrURLFlag(name, usage string, variables ...string) *cli.StringFlag {
	return &cli.StringFlag{Name: name, Usage: usage, EnvVars: variables, TakesFile: true}
}

// PathFlag is a [PathOrURLFlag] that refuses a URL.
func PathFlag(name, usage string, variables ...string) *cli.StringFlag {
	flag := PathOrURLFlag(name, usage, variables...)
	flag.Action = func(ctx *cli.Context, path string) error { return refuseURL(ctx, "--"+name, path) }
	return flag
}

// PathListFlag is a [PathFlag] that may be given several times.
func PathListFlag(name, usage string, variables ...string) *cli.StringSliceFlag {
	return &cli.StringSliceFlag{
		Name: name, Usage: usage, EnvVars: variables, TakesFile: true, KeepSpace: true,
		Action: func(ctx *cli.Context, paths []string) error { return refuseURL(ctx, "--"+name, paths...) },
	}
}

// KeyFlag is --key, whose value is for keys.Open or keys.OpenPublic.
func KeyFlag(usage string, variables ...string) *cli.StringFlag {
	return NamedKeyFlag("key", usage, variables...)
}

// NamedKeyFlag is a [KeyFlag] for a command's second key.
func NamedKeyFlag(name, usage string, variables ...string) *cli.StringFlag {
	flag := PathOrURLFlag(name, usage+keyNames, variables...)
	flag.Action = func(ctx *cli.Context, key string) error { return checkKeyNames(ctx, name, key) }
	return flag
}

// KeyListFlag is a [KeyFlag] that may be given several times.
func KeyListFlag(usage string) *cli.StringSliceFlag {
	flag := PathListFlag("key", usage+keyNames)
	flag.Action = func(ctx *cli.Context, keys []string) error { return checkKeyNames(ctx, "key", keys...) }
	return flag
}

const keyNames = " (a file, ssh-agent: or hashivault://NAME)"

func checkKeyNames(ctx *cli.Context, flag string, names ...string) error {
	if slices.ContainsFunc(names, func(name string) bool { return files.IsURL(name) && !remotekey.IsName(name) }) {
		return usageError(ctx, "--%s cannot be a URL other than hashivault://NAME; give that, a local path or ssh-agent:",
			flag)
	}
	return nil
}

// pathOperands are the names in [Command.Operands] that stand for a local path.
var pathOperands = []string{
	"BACKUP", "BUNDLE", "CERT", "DIR", "FILE", "FOLDER", "JOURNAL", "OFFER", "RULES", "SITE", "WORKSPACE",
}

// typedPath is a value that should be a path, and the flag, the variable or the operand that gave it.
type typedPath struct{ source, path string }

// operandPaths returns the operands that are local paths.
func (spec Command) operandPaths(c *Call) (paths []typedPath) {
	names := strings.Fields(spec.Operands)
	if len(names) == 0 {
		return nil
	}
	for i, value := range c.Args().Slice() {
		name := strings.Trim(names[min(i, len(names)-1)], "[.]") // the last may repeat
		isBucket := spec.TakesBuckets && strings.HasPrefix(strings.ToLower(value), "s3://")
		if slices.Contains(pathOperands, name) && !isBucket {
			paths = append(paths, typedPath{name, value})
		}
	}
	return paths
}

// refuseURL does not repeat the URL, which may hold a password.
func refuseURL(ctx *cli.Context, name string, paths ...string) error {
	if slices.ContainsFunc(paths, files.IsURL) {
		return usageError(ctx, "%s cannot be a URL; give a local path", name)
	}
	return nil
}

// flagPaths returns the values of the flags that take a path.
func (spec Command) flagPaths(c *Call) (paths []typedPath) {
	add := func(flag string, variables []string, values ...string) {
		source := "--" + flag
		if !c.Typed(flag) && len(variables) > 0 {
			source = "$" + strings.Join(variables, " or $")
		}
		for _, value := range values {
			paths = append(paths, typedPath{source, value})
		}
	}
	for _, flag := range spec.Flags {
		if one, ok := flag.(*cli.StringFlag); ok && one.TakesFile {
			add(one.Name, one.EnvVars, c.String(one.Name))
		} else if list, ok := flag.(*cli.StringSliceFlag); ok && list.TakesFile {
			add(list.Name, list.EnvVars, c.StringSlice(list.Name)...)
		}
	}
	return paths
}
