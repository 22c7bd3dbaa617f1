package inputs

import (
	"fmt"
	"maps"
	"os"
	"slices"

	"github.com/urfave/cli/v2"

	"github.com/odexaevidence/odexa-evidence/internal/archive/inbox"
	"github.com/odexaevidence/odexa-evidence/internal/cli/cmdutil"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/stamp"
	"github.com/odexaevidence/odexa-evidence/internal/report"
	"github.com/odexaevidence/odexa-evidence/internal/text"
	"github.com/odexaevidence/odexa-evidence/verify"
)

const noAuthority = "the trust file pins no timestamp authority; pin one with `" + cmdutil.Name + " trust tsa CERT`"

func StampFlag() cli.Flag {
	return cmdutil.PathListFlag("stamp",
		"read this stamp `FILE`, which may repeat, instead of the BUNDLE.ers beside the bundle")
}

func StampedWithinFlag() cli.Flag {
	return cmdutil.TextFlag("stamped-within",
		"exit 3 unless a trusted stamp came at most this `DURATION` after the snapshot, such as 48h")
}

func hasStampBeside(bundle string) bool {
	_, err := os.Lstat(inbox.StampPath(bundle))
	return bundle != cmdutil.StdinName && err == nil
}

// StampPaths lists the stamps that are read for the bundle of this name.
func (k *Checker) StampPaths(name string) []string {
	if k.Options.Stamps != nil {
		return k.Paths("stamp")
	}
	if k.Trusted.HasTimestampAuthority() && hasStampBeside(name) {
		return []string{inbox.StampPath(name)}
	}
	return nil
}

// readNamedStamps puts each --stamp into the options.
func (k *Checker) readNamedStamps() error {
	paths := k.Paths("stamp")
	if len(paths) == 0 {
		return nil
	}
	if !k.Trusted.HasTimestampAuthority() {
		return fmt.Errorf("--stamp cannot be checked, since %s", noAuthority)
	}
	return k.UnlessInterrupted(func() (err error) {
		k.Options.Stamps, err = inbox.ReadStamps(paths...)
		return err
	})
}

// stampBeside returns nil if there is no stamp to read.
func (k *Checker) stampBeside(name string) (*verify.Stamps, error) {
	if !k.Trusted.HasTimestampAuthority() || name == cmdutil.StdinName {
		return nil, nil
	}
	return inbox.StampBeside(name)
}

func (k *Checker) warnOfStamps(operands []Operand) {
	if k.Options.Stamps != nil && len(operands) > 1 {
		k.Warn("warning: each --stamp is held against every bundle; to give each its own, name it BUNDLE%s",
			stamp.Suffix)
	}
	if k.Trusted.HasTimestampAuthority() {
		return
	}
	stamped := slices.DeleteFunc(slices.Clone(operands), func(next Operand) bool { return !hasStampBeside(next.Name) })
	switch {
	case len(stamped) == 1:
		k.Warn("warning: %s was not read, since %s", inbox.StampPath(stamped[0].Name), noAuthority)
	case len(stamped) > 1:
		k.Warn("warning: %s and %s were not read, since %s",
			inbox.StampPath(stamped[0].Name), text.Count(len(stamped)-1, "other stamp"), noAuthority)
	}
	if slices.ContainsFunc(slices.Collect(maps.Values(k.zipped)), func(z *zippedBundle) bool { return z.stamp != nil }) {
		k.Warn("warning: the stamps in the zip were not read, since %s", noAuthority)
	}
}

// lateStamp has a line if the evidence misses --stamped-within, for which 0s is a limit like any other.
func (k *Checker) lateStamp(evidence *verify.Evidence) []string {
	if !k.IsSet("stamped-within") || evidence.StampedWithin(k.stampedWithin) {
		return nil
	}
	return []string{report.LateStamp(evidence, k.stampedWithin)}
}

// TellOfStamps warns of the stamps that were skipped, and applies --stamped-within. It is
// for a command that prints no verdict.
func (k *Checker) TellOfStamps(name string, evidence *verify.Evidence) {
	k.WarnLines("warning: "+name+": ", report.DatingOf(evidence).Warnings)
	for _, line := range k.lateStamp(evidence) {
		k.Warn("%s: %s", name, line)
		k.Raise(cmdutil.ExitFlagged)
	}
}
