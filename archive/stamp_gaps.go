package archive

import (
	"time"

	"github.com/odexaevidence/odexa-evidence/archive/internal/record"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// stampGaps returns the last id of each run of stamps that is missing, and has not
// been set aside. No head covers stamps, so only their numbering shows a loss.
func stampGaps(rows record.Reader) (gaps []int64, err error) {
	aside := map[int64]bool{}
	for _, row := range rows.Asides() {
		if row.Place.Table == record.Stamps {
			aside[row.Place.ID] = true
		}
	}
	var previous int64
	err = record.Each(rows, func(row *record.Stamp) error {
		if row.ID != previous+1 && !aside[row.ID-1] {
			gaps = append(gaps, row.ID-1)
		}
		previous = row.ID
		return nil
	})
	return gaps, err
}

func stampGapFaults(gaps []int64) wire.Faults {
	if len(gaps) == 0 {
		return nil
	}
	const hint = "copy a backup into this archive, or import the bundles with their stamps; then `import --repair` records the loss of the rows"
	return record.Damage(hint, "row %d of stamps is missing or changed", gaps[0])
}

// mend sets aside every damaged row, and records the stamps that are gone.
func (t *transaction) mend() error {
	if err := t.Mend(); err != nil {
		return err
	}
	gaps, err := stampGaps(t)
	if err != nil {
		return err
	}
	for _, id := range gaps {
		lost := &record.Aside{Place: record.Place{Table: record.Stamps, ID: id}, Reason: record.WasDamaged, At: wire.TimeOf(time.Now())}
		if err := t.Append(lost); err != nil {
			return err
		}
		t.recordedLoss = true
	}
	return nil
}
