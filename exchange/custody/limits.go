package custody

import (
	"crypto/rand"
	"fmt"

	"github.com/dustin/go-humanize"

	"github.com/odexaevidence/odexa-evidence/exchange/custody/internal/inventory"
	"github.com/odexaevidence/odexa-evidence/exchange/custody/internal/journal"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// MaxCopyBytes is the size of the largest copy.
const MaxCopyBytes = journal.MaxCopyBytes

// limits count all that a journal has ever held, since nothing is dropped from it.
type limits struct {
	copies, reports int
	journalBytes    int64
}

var standardLimits = limits{copies: 4096, reports: 32_768, journalBytes: journal.MaxBytes}

// These bound the parts of a journal line, whose ids and times have fixed sizes.
const (
	maxNoteBytes   = 192 // a line with no intent and no report
	maxIntentBytes = 320
	reportWrapper  = 200 // a report's members other than its JWS
	// endingNotes is the most lines that a copy can yet need, apart from checkpoints: doubted, deleting, cleared or
	// removed, and ended or settled.
	endingNotes = 4
	// unmeasuredReport replaces measureReport where there is no agreement to ask.
	unmeasuredReport = 2 << 10
)

// measureReport returns the most journal bytes that a report can take. The largest kind is a write with a parent.
func (e *Executor) measureReport() (int64, error) {
	id := wire.ID(rand.Text())
	largest := &inventory.Copy{
		ID: id, ParentCopy: &inventory.Copy{Write: journal.Report{EventID: id}},
		Intent: journal.Intent{
			Medium: wire.Memory, Bytes: wire.MaxInt, AcquiredAt: e.terms.Receipt.Body.IssuedAt.Std(),
		},
	}
	size, err := e.agreement.Measure(e.writeEvent(largest))
	return int64(size) + reportWrapper, err
}

// checkCapacity requires space for more copies and reports, on top of what it takes to end every open copy and to
// acknowledge every report. Ending and acknowledging therefore need no check.
func (e *Executor) checkCapacity(copies, reports int, extraBytes int64) error {
	ends := len(e.inventory.Open) + copies
	needed := extraBytes + int64(copies)*(maxNoteBytes+maxIntentBytes) +
		int64(min(reports, 1)+ends*endingNotes+e.inventory.Pending())*maxNoteBytes +
		int64(reports+ends)*(e.maxReportBytes+maxNoteBytes)
	var limit string
	switch {
	case len(e.inventory.Copies)+copies > e.limits.copies:
		limit = humanize.Comma(int64(e.limits.copies)) + " copies"
	case e.inventory.Reports+reports+ends > e.limits.reports:
		limit = humanize.Comma(int64(e.limits.reports)) + " reports"
	case e.journal.Size()+needed > e.limits.journalBytes:
		limit = humanize.IBytes(uint64(e.limits.journalBytes))
	default:
		return nil
	}
	return fmt.Errorf("%w: the journal in %s holds at most %s, with room kept to end each open copy; "+
		"put new copies in a new custody folder", ErrLimit, e.folder.dir, limit)
}
