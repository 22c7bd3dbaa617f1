package inputs

import (
	"errors"
	"io/fs"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/odexaevidence/odexa-evidence/archive/types"
	"github.com/odexaevidence/odexa-evidence/internal/cli/cmdutil"
	"github.com/odexaevidence/odexa-evidence/trust"
)

// FilterFlags are read by [ReadFilter], with --agreement if the command has it.
func FilterFlags() []cli.Flag {
	return append(ServiceFlags(),
		cmdutil.TextFlag("principal", "only the agreements of the company with this `ID`"),
		cmdutil.TextFlag("client", "only the agreements of the client with this `ID`"),
		cmdutil.TextFlag("resource", "only the agreements whose resource's URL has this `PREFIX`"),
		cmdutil.ListFlag("verdict",
			"only these comma-separated retention `VERDICTS`: "+JoinNames(types.RetentionVerdicts())),
		cmdutil.TextFlag("from",
			"only copies acquired, and agreements made, from this `DATE`: a month, a day or a time"),
		cmdutil.TextFlag("to", "only copies acquired, and agreements made, up to the end of this `DATE`"),
	)
}

// ServiceFlags are those of the filters that also tell apart the agreements with one id.
func ServiceFlags() []cli.Flag {
	return []cli.Flag{
		cmdutil.TextFlag("origin", "only the agreements of this `ORIGIN`"),
		cmdutil.TextFlag("service", "only the agreements of the provider's service with this `ID`"),
	}
}

// ReadFilter reads [FilterFlags].
func ReadFilter(c *cmdutil.Call) (filter types.Filter, err error) {
	filter = types.Filter{
		ClientID: c.String("client"), PrincipalID: c.String("principal"), AgreementID: c.String("agreement"),
		ServiceID: c.String("service"), ResourcePrefix: c.String("resource"),
	}
	if c.IsSet("origin") {
		origin, err := c.OriginOf(c.String("origin"))
		if err != nil {
			return filter, err
		}
		filter.Origin = string(origin)
	}
	if c.IsSet("resource") && !strings.Contains(filter.ResourcePrefix, "://") {
		return filter, c.UsageError("--resource %q is not the start of a URL, such as https://news.example/articles/",
			filter.ResourcePrefix)
	}
	filter.Verdicts, err = Names(c, "verdict", types.RetentionVerdicts())
	if err != nil {
		return filter, err
	}
	filter.From, err = c.TimeValue("from")
	if err != nil {
		return filter, err
	}
	to, err := c.SpanValue("to")
	filter.Before = to.Next
	if err == nil && c.IsSet("to") && !filter.From.Before(filter.Before) {
		return filter, c.UsageError("--to %s is before --from %s", c.String("to"), c.String("from"))
	}
	return filter, err
}

// Names reads a flag's comma-separated lists of known names, and drops repeats.
func Names[T ~string](c *cmdutil.Call, flag string, known []T) (names []T, err error) {
	if !c.IsSet(flag) {
		return nil, nil
	}
	for text := range strings.SplitSeq(strings.Join(c.StringSlice(flag), ","), ",") {
		name := T(strings.TrimSpace(text))
		if !slices.Contains(known, name) {
			return nil, c.UsageError("--%s has no value %q; the values are %s", flag, name, JoinNames(known))
		}
		if !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names, nil
}

// JoinNames lists names for a message.
func JoinNames[T ~string](names []T) string {
	words := make([]string, len(names))
	for i, name := range names {
		words[i] = string(name)
	}
	return strings.Join(words, ", ")
}

// RootsIfAny returns nil if the usual trust file is not there, and no other is named.
func RootsIfAny(c *cmdutil.Call) (*trust.Roots, error) {
	roots, err := c.Roots()
	named := c.IsSet("trust") && c.String("trust") != "" // an empty variable names none
	if errors.Is(err, fs.ErrNotExist) && !named {
		return nil, nil
	}
	return roots, err
}

// ListingRoots is [RootsIfAny] for a command whose rows would otherwise read as sound.
func ListingRoots(c *cmdutil.Call) (*trust.Roots, error) {
	roots, err := RootsIfAny(c)
	if roots == nil && err == nil {
		c.Warn("warning: there is no %s, so trust was not looked at: no party is shown as pinned, "+
			"and no snapshot as refused", c.TrustPath())
	}
	return roots, err
}
