package auditing

import (
	"cmp"
	"io"
	"strings"

	"al.essio.dev/pkg/shellescape"
	"github.com/urfave/cli/v2"

	"github.com/odexaevidence/odexa-evidence/archive/types"
	"github.com/odexaevidence/odexa-evidence/internal/archive/query"
	"github.com/odexaevidence/odexa-evidence/internal/archive/storage"
	"github.com/odexaevidence/odexa-evidence/internal/cli/cmdutil"
	"github.com/odexaevidence/odexa-evidence/internal/cli/inputs"
	"github.com/odexaevidence/odexa-evidence/internal/cli/printing"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/files"
	"github.com/odexaevidence/odexa-evidence/internal/report"
	"github.com/odexaevidence/odexa-evidence/internal/report/archivereport"
	"github.com/odexaevidence/odexa-evidence/internal/report/portfoliopage"
	"github.com/odexaevidence/odexa-evidence/internal/text"
)

// typedFlags returns those of the flags that were given, as words of a command.
func typedFlags(c *cmdutil.Call, flags []cli.Flag) (words []string) {
	for _, flag := range flags {
		if name := flag.Names()[0]; c.IsSet(name) {
			value := cmp.Or(strings.Join(c.StringSlice(name), ","), c.String(name))
			words = append(words, "--"+name+"="+value)
		}
	}
	return words
}

func reportPortfolio(c *cmdutil.Call) error {
	for _, flag := range [][2]string{
		{"reference-crypto", ", or use `archive check --reference-crypto`"},
		{"stamp", ""}, {"stamped-within", ""},
	} {
		if name, otherwise := flag[0], flag[1]; c.IsSet(name) {
			return c.UsageError("--%s is for one snapshot; add --agreement%s", name, otherwise)
		}
	}
	if err := c.CheckNewOutput("out", c.String("archive"), c.String("known")); err != nil {
		return err
	}
	filter, err := inputs.ReadFilter(c)
	if err != nil {
		return err
	}
	roots, err := inputs.ListingRoots(c)
	if err != nil {
		return err
	}
	read := []report.Input{{Role: report.ArchiveInput, Name: c.String("archive")}}
	if roots != nil {
		read = append(read, describeInput(report.TrustInput, c.TrustPath()))
	}
	decisions, err := inputs.ReadDecisionsIfAny(c)
	if err != nil {
		return err
	}
	kept, err := inputs.ReadKept(c)
	if err != nil {
		return err
	}
	for _, path := range c.Paths("kept") {
		read = append(read, describeInput(report.KeptInput, path))
	}
	if decisions != nil {
		read = append(read, describeInput(report.KnownInput, c.String("known")))
	}
	return inputs.WithBackend(c, func(b storage.Backend) error {
		options := types.CaseOptions{Decisions: decisions, Kept: kept}
		overview, damage := query.OverviewOf(query.Start(c.Ctx(), b, roots, decisions...), filter, options)
		if damage != nil && !wire.IsVerdict(damage) {
			return damage
		}
		filters := typedFlags(c, inputs.FilterFlags())
		run := report.NewRunOf(c.App.Version, "", read, filters...)
		err := files.Write(c.String("out"), c.OutputMode(), func(w io.Writer) error {
			return portfoliopage.Write(w, run, shellescape.QuoteCommand(filters), overview)
		})
		if err != nil {
			c.Judge(damage) // a fault outranks the failed write
			return cmdutil.OfferForce(err)
		}
		printPortfolio(c, overview)
		printing.RequireKeptOfCases(c, overview.Cases, filter)
		return damage
	})
}

func printPortfolio(c *cmdutil.Call, overview *query.Overview) {
	printing.WarnOfUnknown(c, overview.Coverage)
	c.WarnLines("", archivereport.Caveats(overview.Coverage))
	result := struct {
		types.Group
		Page string `json:"page"`
	}{overview.Total, c.String("out")}
	c.Result(result, func(w io.Writer) {
		tone, words, detail := portfoliopage.Answer(overview)
		c.Printf("Was any content kept too long? %s. %s\n", report.Paint(w, tone, words), detail)
		c.Printf("wrote %s\n", text.Plain(result.Page))
	})
}
