package archiving

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/odexaevidence/odexa-evidence/archive"
	"github.com/odexaevidence/odexa-evidence/archive/types"
	"github.com/odexaevidence/odexa-evidence/internal/archive/cases"
	"github.com/odexaevidence/odexa-evidence/internal/cli/cmdutil"
	"github.com/odexaevidence/odexa-evidence/internal/cli/inputs"
	"github.com/odexaevidence/odexa-evidence/internal/report/archivereport"
	"github.com/odexaevidence/odexa-evidence/internal/text"
)

// decisionWords are the values of --as.
var decisionWords = cases.DecisionWords()

func archiveDecideCommand() *cli.Command {
	flags := []cli.Flag{
		inputs.ArchiveFlag(), inputs.KnownFlag(),
		cmdutil.TextFlag("as", "the `DECISION`: "+inputs.JoinNames(decisionWords)),
		cmdutil.TextFlag("by", "the `NAME` of whoever decides"),
		cmdutil.TextFlag("note", "the reason, as `TEXT`; no page or pack shows it"),
		cmdutil.TextFlag("until", "let the decision expire at the end of this `DATE`"),
		cmdutil.SwitchFlag("dry-run", "show what would be decided, and write nothing"), cmdutil.TrustFlag(),
	}
	return cmdutil.Command{
		Name:     "decide",
		Usage:    "record a decision on cases, so that they raise no more alarms, or discard or hold agreements",
		Operands: "[CASE...]",
		About: "CASE is an id from `archive cases`, or enough of its start. In place of ids, that command's\n" +
			"flags choose the cases. Each gets a line in the --known file, and no figure changes. A case\n" +
			"opens again when its decision expires, or when it gets worse after being settled or waived.\n" +
			"--as outage takes --service, --from and --to, and covers the reports that were due\n" +
			"in that time and came late, also those that are imported later.\n" +
			"--as discard and --as hold take filters, whose dates go by when an agreement was made.\n" +
			"`archive copy` leaves a discarded one behind. One that is held, has an open case or may\n" +
			"still be used is not discarded, and exits 2. To lift a hold, delete its line.",
		Examples: []string{
			"archive decide case-3f9a1c --archive evidence.db --known known.txt --as settled --by Legal --note Deleted",
			"archive decide --archive evidence.db --known known.txt --kind stale --service old " +
				"--max-age 48h --as waived --by Legal --note Withdrawn",
			"archive decide --known known.txt --as outage --service main --from 2026-03-01T02:00:00Z " +
				"--to 2026-03-01T09:00:00Z --by Operations --note Failover",
			"archive decide --archive evidence.db --known known.txt --to 2019-12 --as discard --by Legal --note Old",
		},
		Flags:    slices.Concat(flags, caseFlags(), datingCases(agreementFlags())),
		Required: []string{"as", "known", "by", "note"},
		Run:      runArchiveDecide,
	}.Build()
}

func runArchiveDecide(c *cmdutil.Call) error {
	shared, err := readDecision(c)
	if err != nil {
		return err
	}
	var made []types.Decision
	switch {
	case shared.As == types.Outage:
		made, err = declareOutage(c)
	case shared.As.IsOfAgreement():
		made, err = decideAgreements(c, shared.As)
	default:
		made, err = decideCases(c, shared.As)
	}
	if err != nil {
		return err
	}
	for i := range made {
		d := &made[i]
		d.As, d.By, d.At, d.Until, d.Note = shared.As, shared.By, shared.At, shared.Until, shared.Note
	}
	total := "dry run, nothing changed: would add %s to %s"
	if !c.Bool("dry-run") {
		total = "added %s to %s"
		if err := archive.AppendDecisions(c.Ctx(), c.String("known"), made...); err != nil {
			return err
		}
	}
	for _, d := range made {
		c.Resultf(d, "%s", archivereport.Decision(d))
	}
	c.Warn(total, text.Count(len(made), "decision"), c.String("known"))
	return nil
}

// readDecision returns what all the decisions of one command share.
func readDecision(c *cmdutil.Call) (d types.Decision, err error) {
	d = types.Decision{
		As: types.CaseStatus(strings.TrimSpace(c.String("as"))), At: time.Now().UTC().Truncate(time.Second),
		By: strings.TrimSpace(c.String("by")), Note: strings.TrimSpace(c.String("note")),
	}
	if !slices.Contains(decisionWords, d.As) {
		return d, c.UsageError("--as has no value %q; the values are %s", d.As, inputs.JoinNames(decisionWords))
	}
	if d.By == "" || d.Note == "" {
		return d, c.UsageError("--by and --note must say who decided, and why")
	}
	until, err := c.SpanValue("until")
	if err != nil || !c.IsSet("until") {
		return d, err
	}
	if d.Until = until.Next.Add(-time.Second); d.Until.Before(d.At) {
		c.Warn("warning: --until %s has passed, so this decision closes nothing", c.String("until"))
	}
	return d, nil
}

func decideCases(c *cmdutil.Call, as types.CaseStatus) (made []types.Decision, err error) {
	if err := c.Require("archive"); err != nil {
		return nil, err
	}
	q, err := readQuestion(c)
	if err != nil {
		return nil, err
	}
	options, err := readChoice(q)
	if err != nil {
		return nil, err
	}
	var found *types.Cases
	err = inputs.WithArchive(c, func(db *archive.Archive) (err error) {
		found, err = db.Cases(c.Ctx(), q.roots, q.filter, options)
		return err
	})
	if err != nil { // after damage, a case may be worse than it looks
		return nil, err
	}
	if err := checkChosen(found, options); err != nil {
		return nil, fmt.Errorf("%w; nothing was decided", err)
	}
	for _, one := range found.Listed {
		made = append(made, one.Decide(as))
	}
	return made, nil
}

// readChoice reads which cases are meant. It refuses to take them all for want of an argument.
func readChoice(q question) (options types.CaseOptions, err error) {
	if options, err = readCaseOptions(q.Call); err != nil {
		return options, err
	}
	for _, typed := range q.Args().Slice() {
		id, _, ok := cases.TypedID(typed)
		if !ok {
			return options, q.UsageError(
				"%q is not a case id, or the first six digits of one; `archive cases` shows them", typed)
		}
		options.IDs = append(options.IDs, id)
	}
	if len(options.IDs)+len(options.Kinds) == 0 && q.filter.IsZero() && !options.All {
		return options, q.UsageError("CASE is missing; name cases by their ids, with filters, or with --all")
	}
	options.Decisions, err = readDecidedSoFar(q.Call)
	return options, err
}

func readDecidedSoFar(c *cmdutil.Call) ([]types.Decision, error) {
	decisions, err := archive.ReadDecisions(c.String("known"))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return decisions, err
}

func checkChosen(found *types.Cases, options types.CaseOptions) error {
	if unknown := archivereport.Unknowns(found.Coverage); len(unknown) > 0 {
		return errors.New(unknown[0])
	}
	for _, start := range options.IDs {
		isNamed := func(c types.Case) bool { return strings.HasPrefix(c.CaseID, start) }
		first := slices.IndexFunc(found.Listed, isNamed)
		switch {
		case first < 0:
			return fmt.Errorf("there is no %s under this trust file and these flags; "+
				"`archive cases --all` shows the cases, and that of an omitted record needs --kept", start)
		case slices.ContainsFunc(found.Listed[first+1:], isNamed):
			return fmt.Errorf("more than one id starts with %s; give more of it", start)
		}
	}
	if len(found.Listed) == 0 {
		return errors.New("no open case matches; --all also takes those that are decided")
	}
	return nil
}
