package storage

import (
	"errors"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// Damaged is the code of a fault in the archive itself.
const Damaged wire.Code = "archive_damaged"

// The ways out of damage.
const (
	HintThisSnapshot = "import a good copy of this snapshot again, under a trust file that accepts it; that repairs it"
	HintEachSnapshot = "import a good copy of each snapshot that `archive check` names; if it names none, import any one again with --repair"
	HintAnySnapshot  = "import any snapshot again; that restores it"
	HintReindex      = "import any snapshot again with --repair, which rebuilds the indexes; if that does not help, " + HintRebuild
	HintRebuild      = "restore a backup, or take what is intact into a new archive with `archive copy`"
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
