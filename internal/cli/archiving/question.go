package archiving

import (
	"slices"

	"github.com/urfave/cli/v2"

	"github.com/odexaevidence/odexa-evidence/archive"
	"github.com/odexaevidence/odexa-evidence/archive/types"
	"github.com/odexaevidence/odexa-evidence/internal/cli/cmdutil"
	"github.com/odexaevidence/odexa-evidence/internal/cli/inputs"
	"github.com/odexaevidence/odexa-evidence/internal/cli/printing"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/report/archivereport"
	"github.com/odexaevidence/odexa-evidence/internal/text"
	"github.com/odexaevidence/odexa-evidence/trust"
)

// question is what the commands that ask about a portfolio share: the filters,
// the trust file, three forms of output, and the totals.
type question struct {
	*cmdutil.Call
	filter types.Filter
	roots  *trust.Roots // nil if there is no trust file
	csv    bool
}

func questionFlags(own ...cli.Flag) []cli.Flag {
	return slices.Concat([]cli.Flag{cmdutil.TrustFlag()}, own, listingFlags())
}

// listingFlags are read by [readListing].
func listingFlags() []cli.Flag {
	csv := cmdutil.SwitchFlag("csv", "print the rows as CSV, and any totals on standard error")
	return append(agreementFlags(), csv)
}

func agreementFlags() []cli.Flag {
	return append(inputs.FilterFlags(), cmdutil.TextFlag("agreement", "only the agreement with this `ID`"))
}

// withPublisher has a table for people say whose each row is, where an archive has several publishers or providers.
func withPublisher[T archivereport.OfService](
	c *cmdutil.Call, db *archive.Archive, columns []text.Column[T],
) []text.Column[T] {
	if c.JSON || c.Bool("csv") {
		return columns
	}
	services, _ := db.Services(c.Ctx()) // the question itself meets any error, and reports it
	return archivereport.WithPublisher(columns, services)
}

func readQuestion(c *cmdutil.Call) (q question, err error) {
	q, err = readListing(c)
	if err == nil {
		q.roots, err = inputs.ListingRoots(c)
	}
	return q, err
}

// readListing is readQuestion without the trust file.
func readListing(c *cmdutil.Call) (q question, err error) {
	q = question{Call: c, csv: c.Bool("csv")}
	if q.csv && c.JSON {
		return q, c.UsageError("give either --csv or --json")
	}
	q.filter, err = inputs.ReadFilter(c)
	return q, err
}

// hasAnswer says whether there is anything to print after this error.
func hasAnswer(err error) bool { return err == nil || wire.IsVerdict(err) }

// finish follows the rows. Where those are for a program, it writes to standard error.
func (q question) finish(totals string, coverage types.Coverage, damage error) error {
	printing.WarnOfUnknown(q.Call, coverage)
	lines := archivereport.Caveats(coverage)
	if damage == nil {
		lines = append(lines, totals)
	} else {
		lines = append(lines,
			"the archive is damaged, so the rows may be incomplete, and there are no totals; run `archive check`")
	}
	if q.JSON || q.csv {
		q.WarnLines("", lines)
	} else {
		text.WriteLines(q.Stdout, "", lines)
	}
	return q.end(damage)
}

// end returns the command's error. It keeps a list of faults out of CSV.
func (q question) end(err error) error {
	if q.csv && wire.IsVerdict(err) {
		q.Judge(err)
		q.Warn("%v", err)
		return nil
	}
	return err
}

// pageRows bounds the memory that aligning a long listing takes.
const pageRows = 10_000
