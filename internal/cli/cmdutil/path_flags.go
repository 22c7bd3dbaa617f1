package cmdutil

import (
	"iter"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/odexaevidence/odexa-evidence/internal/files"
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

// pathOperands are the names in [Command.Operands] that stand for a local path.
var pathOperands = []string{
	"BACKUP", "BUNDLE", "CERT", "DIR", "FILE", "FOLDER", "JOURNAL", "OFFER", "RULES", "SITE", "WORKSPACE",
}

// pathOperandsOf yields the name and the value of each operand that is a local path.
func (spec Command) pathOperandsOf(c *Call) iter.Seq2[string, string] {
	names := strings.Fields(spec.Operands)
	return func(yield func(name, path string) bool) {
		if len(names) == 0 {
			return
		}
		for i, value := range c.Args().Slice() {
			name := strings.Trim(names[min(i, len(names)-1)], "[.]") // the last may repeat
			if slices.Contains(pathOperands, name) && !yield(name, value) {
				return
			}
		}
	}
}

// refuseURL does not repeat the URL, which may hold a password.
func refuseURL(ctx *cli.Context, name string, paths ...string) error {
	if slices.ContainsFunc(paths, files.IsURL) {
		return usageError(ctx, "%s cannot be a URL; give a local path", name)
	}
	return nil
}

// pathsOf yields each value that should be a path, after the flag, the variable or the operand that gave it.
func (spec Command) pathsOf(c *Call) iter.Seq2[string, string] {
	return func(yield func(name, path string) bool) {
		for _, flag := range spec.Flags {
			name, paths := pathsIn(c, flag)
			for _, path := range paths {
				if !yield(name, path) {
					return
				}
			}
		}
		spec.pathOperandsOf(c)(yield)
	}
}

func pathsIn(c *Call, flag cli.Flag) (name string, paths []string) {
	source := func(flag string, variables []string) string {
		if c.Typed(flag) || len(variables) == 0 {
			return "--" + flag
		}
		return "$" + strings.Join(variables, " or $")
	}
	switch flag := flag.(type) {
	case *cli.StringFlag:
		if flag.TakesFile {
			return source(flag.Name, flag.EnvVars), []string{c.String(flag.Name)}
		}
	case *cli.StringSliceFlag:
		if flag.TakesFile {
			return source(flag.Name, flag.EnvVars), c.StringSlice(flag.Name)
		}
	}
	return "", nil
}

// pathsLikeSecrets lists the values that should be paths, and look like secrets.
func (spec Command) pathsLikeSecrets(c *Call) (paths []string) {
	for _, path := range spec.pathsOf(c) {
		if files.MayBeSecret(path) {
			paths = append(paths, path)
		}
	}
	return paths
}

// checkPaths refuses a path with quotes or a line end. It names the variable, if one gave the path.
func (spec Command) checkPaths(c *Call) error {
	for name, path := range spec.pathsOf(c) {
		if err := files.CheckName(path); err != nil {
			return c.UsageError("%s %v", name, err)
		}
	}
	return nil
}
