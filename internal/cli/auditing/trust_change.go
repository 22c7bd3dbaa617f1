package auditing

import (
	"cmp"
	"errors"
	"io"
	"io/fs"
	"reflect"
	"slices"

	"al.essio.dev/pkg/shellescape"
	"github.com/urfave/cli/v2"

	"github.com/odexaevidence/odexa-evidence/internal/archive/query"
	"github.com/odexaevidence/odexa-evidence/internal/archive/storage"
	"github.com/odexaevidence/odexa-evidence/internal/cli/cmdutil"
	"github.com/odexaevidence/odexa-evidence/internal/cli/inputs"
	"github.com/odexaevidence/odexa-evidence/internal/report/archivereport"
	"github.com/odexaevidence/odexa-evidence/internal/text"
	"github.com/odexaevidence/odexa-evidence/trust"
)

// trustChange is a running command that edits the trust file, or with --dry-run a
// copy of it in memory. Any edit can have evidence refused.
type trustChange struct {
	*cmdutil.Call
	dryRun bool
	// before and after are nil until an edit has succeeded.
	before, after *trust.Roots
	// undo has the commands that take the edits back, each as the words after "trust".
	undo [][]string
	// thumbprint is the key that a dry run of `trust revoke` is about.
	thumbprint string
}

// changeCommand gives a command --trust, --dry-run and --archive, and ends it with
// what its edits cost the archive.
func changeCommand(spec cmdutil.Command, run func(*trustChange) error) *cli.Command {
	dryRun := cmdutil.SwitchFlag("dry-run",
		"change nothing, and tell which snapshots and breaches of --archive would fall")
	spec.Flags = append(spec.Flags, cmdutil.TrustFlag(), dryRun, inputs.ArchiveFlag(), inputs.KnownFlag())
	spec.Run = func(call *cmdutil.Call) error {
		c := &trustChange{Call: call, dryRun: call.Bool("dry-run")}
		if c.Typed("archive") && !c.dryRun { // someone who meant only to ask
			return c.UsageError("--archive goes with --dry-run; nothing was changed")
		}
		if err := run(c); err != nil || c.after == nil {
			return err
		}
		if c.dryRun {
			return c.printImpact()
		}
		c.warnOfImpact()
		return nil
	}
	return spec.Build()
}

// edit makes all of a change or none.
func (c *trustChange) edit(change func(*trust.Editor) error) error {
	var before, after *trust.Roots
	apply := func(editor *trust.Editor) error {
		before = editor.Roots()
		err := change(editor)
		after = editor.Roots()
		return err
	}
	var err error
	if c.dryRun {
		err = c.try(apply)
	} else {
		err = trust.EditContext(c.Ctx(), c.TrustPath(), apply)
	}
	if err == nil {
		c.before, c.after = cmp.Or(c.before, before), after
	}
	return err
}

// try goes on from the edits that were tried before.
func (c *trustChange) try(change func(*trust.Editor) error) (err error) {
	roots := c.after
	if roots == nil {
		roots, err = c.Roots()
	}
	if errors.Is(err, fs.ErrNotExist) {
		roots = new(trust.Roots)
	} else if err != nil {
		return err
	}
	_, err = roots.With(change)
	return err
}

// effect is what an edit did to one entry of the trust file.
type effect struct {
	Changed     bool `json:"changed"`
	WouldChange bool `json:"would_change,omitzero"`
}

func (c *trustChange) effectOf(changed bool) effect {
	return effect{Changed: changed && !c.dryRun, WouldChange: changed && c.dryRun}
}

// word puts "pin" or "unpin" in the form that tells the effect.
func (e effect) word(verb string) string {
	if e.WouldChange {
		return "would " + verb
	}
	return changeWord(e.Changed, verb+"ned")
}

func changeWord(changed bool, did string) string {
	if changed {
		return did
	}
	return "already " + did
}

func (c *trustChange) undoWith(words ...string) { c.undo = append(c.undo, words) }

func (c *trustChange) impact() (impact query.Impact, err error) {
	decisions, err := inputs.ReadDiscards(c.Call)
	if err != nil {
		return impact, err
	}
	err = inputs.WithBackend(c.Call, func(b storage.Backend) error {
		impact, err = query.ImpactOf(c.Ctx(), b, c.before, c.after, decisions...)
		return err
	})
	return impact, err
}

// printImpact prints the last result of a dry run.
func (c *trustChange) printImpact() error {
	result := struct {
		Thumbprint string `json:"thumbprint,omitzero"`
		Changed    bool   `json:"changed"`
		*query.Impact
	}{Thumbprint: c.thumbprint}
	lines := []string{"name an archive with --archive to learn what would fall"}
	if c.String("archive") != "" {
		impact, err := c.impact()
		if err != nil {
			return err
		}
		result.Impact = &impact
		lines = archivereport.Impact(impact, false)
	}
	lines[0] = "dry run, nothing changed: " + lines[0]
	c.Result(result, func(w io.Writer) { text.WriteLines(w, "", lines) })
	return nil
}

// warnOfImpact follows the write, so that a slow or damaged archive never holds up
// a revocation.
func (c *trustChange) warnOfImpact() {
	before := c.before.List()
	if c.String("archive") == "" || len(before.Origins) == 0 || reflect.DeepEqual(before, c.after.List()) {
		return
	}
	impact, err := c.impact()
	if err != nil {
		c.Warn("warning: the trust file is changed, but what falls with that is not known: %v", err)
		return
	}
	if impact.Falling+impact.Rising+impact.LosingDate+impact.BreachesLeaving+impact.BreachesEntering == 0 {
		return
	}
	lines := archivereport.Impact(impact, true)
	lines[0] = "warning: in " + c.String("archive") + ", " + lines[0]
	c.WarnLines("", lines)
	command := []string{cmdutil.Name, "trust"}
	if c.Typed("trust") {
		command = append(command, "--trust", c.TrustPath())
	}
	for _, words := range c.undo {
		c.Warn("to undo: %s", shellescape.QuoteCommand(slices.Concat(command, words)))
	}
}
