package storage

import (
	"errors"
	"slices"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/verifier"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// Damaged is the code of a fault in the archive itself.
const Damaged wire.Code = "archive_damaged"

// The ways out of damage.
const (
	HintThisSnapshot = "import a good copy of this snapshot again, under a trust file that accepts it; that repairs it"
	HintEachSnapshot = "import a good copy of each snapshot that `archive check` names; " +
		"if it names none, import any one again with --repair"
	HintAnySnapshot = "import any snapshot again; that restores it"
	HintReindex     = "import any snapshot again with --repair, which rebuilds the indexes; if that does not help, " +
		HintRebuild
	HintRebuild = "restore a backup, or take what is intact into a new archive with `archive copy`"
)

// Damage returns one fault with the code [Damaged].
func Damage(hint, format string, args ...any) wire.Faults {
	return wire.WithHint(hint, wire.Faultf(Damaged, format, args...))
}

// Lost is the fault of a file that cannot be read back.
func Lost(path string) wire.Faults {
	return wire.At(path, 0, Damage(HintThisSnapshot, "the archive's copy of this file is missing or changed"))
}

// Split tells a verdict from a failure to reach one.
func Split(err error) (wire.Faults, error) {
	if faults, ok := errors.AsType[wire.Faults](err); ok {
		return faults, nil
	}
	return nil, err
}

// UnlessFault returns an error unless it is a verdict.
func UnlessFault(err error) error {
	_, err = Split(err)
	return err
}

// IsDamage reports whether some faults are the archive's, and not the evidence's.
func IsDamage(faults wire.Faults) bool { return len(faults) > 0 && faults[0].Code == Damaged }

// Capped joins lists of faults, and keeps at most as many as a verification would.
func Capped(lists ...wire.Faults) wire.Faults {
	all := slices.Concat(lists...)
	return all[:min(len(all), verifier.MaxFaults)]
}

// AsError is [Capped] as an error, which is nil if there is no fault.
func AsError(lists ...wire.Faults) error {
	if all := Capped(lists...); len(all) > 0 {
		return all
	}
	return nil
}
