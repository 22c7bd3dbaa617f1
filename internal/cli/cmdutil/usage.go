package cmdutil

import (
	"fmt"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"
	"github.com/xrash/smetrics"

	"github.com/odexaevidence/odexa-evidence/internal/files"
)

func needCommand(ctx *cli.Context) error {
	names := CommandNames(ctx.Command)
	typed := ctx.Args().First()
	if !ctx.Args().Present() {
		return usageError(ctx, "name a command: %s", strings.Join(names, ", "))
	}
	suggestion := nearest(typed, names)
	for _, member := range slices.Backward(ctx.Command.VisibleCommands()) {
		if member.Command(typed) != nil {
			suggestion = member.Name + " " + typed
		}
	}
	return usageError(ctx, "there is no command %s%s", quoteTyped(typed), didYouMean(suggestion))
}

func onUsageError(ctx *cli.Context, err error, _ bool) error {
	if name, unknown := strings.CutPrefix(err.Error(), "flag provided but not defined: -"); unknown {
		if files.MayBeSecret(name) {
			return usageError(ctx, "there is no flag %s", notShown)
		}
		return usageError(ctx, "there is no flag --%s%s", name, didYouMean(nearest("--"+name, FlagNames(ctx.Command))))
	}
	return usageError(ctx, "%s", strings.Replace(err.Error(), " -", " --", 1))
}

// nearest returns the name that typed is likely a slip for, or "". The library
// would suggest its best match however poor.
func nearest(typed string, names []string) (best string) {
	minScore := 0.85
	for _, name := range names {
		if score := smetrics.JaroWinkler(strings.ToLower(strings.TrimLeft(typed, "-")),
			strings.TrimLeft(name, "-"), 0.7, 4); score > minScore {
			best, minScore = name, score
		}
	}
	return best
}

func didYouMean(suggestion string) string {
	if suggestion == "" {
		return ""
	}
	return fmt.Sprintf("; did you mean %q?", suggestion)
}

func usageError(ctx *cli.Context, format string, args ...any) error {
	return fmt.Errorf("%s (see `%s --help`)", fmt.Sprintf(format, args...), ctx.Command.HelpName)
}

func CommandNames(parent *cli.Command) (names []string) {
	for _, member := range parent.VisibleCommands() {
		names = append(names, member.Name)
	}
	return names
}

func FlagNames(command *cli.Command) []string {
	names := []string{"--help"}
	for _, flag := range command.VisibleFlags() {
		names = append(names, "--"+flag.Names()[0])
	}
	slices.Sort(names)
	return slices.Compact(names)
}
