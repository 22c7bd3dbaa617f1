package custody

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/rules"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/files"
)

const (
	scheduleFile   = "schedule"
	scheduleFormat = "odexa-custody-schedule-1"
)

// schedule is all of an agreement that deleting in time needs. The custody folder
// keeps it, so that no trouble with the agreement's folder stops a deletion.
type schedule struct {
	Format           string       `json:"format"`
	AgreementID      wire.ID      `json:"agreement_id"`
	ReceiptDigest    wire.Digest  `json:"receipt_digest"`
	RetentionSeconds wire.Seconds `json:"retention_seconds"`
	UseExpiresAt     wire.Time    `json:"use_expires_at"`
	ReportSeconds    wire.Seconds `json:"report_seconds"`
}

func newSchedule(offer *wire.Offer, receipt *wire.Signed[wire.Receipt], reportSeconds wire.Seconds) schedule {
	return schedule{scheduleFormat, receipt.Body.AgreementID, receipt.Digest, offer.RetentionSeconds, receipt.Body.UseExpiresAt, reportSeconds}
}

func (s schedule) header() header { return header{journalFormat, s.AgreementID, s.ReceiptDigest} }

func (s schedule) deadline(planned intent) wire.Time {
	return rules.CopyDeadline(wire.TimeOf(planned.AcquiredAt), s.RetentionSeconds, s.UseExpiresAt)
}

// save writes one line, framed as a journal's first, unless the file holds just that.
func (s schedule) save(dir string) error {
	path := filepath.Join(dir, scheduleFile)
	line := append(encodeLine(nil, wire.Encode(s)), '\n')
	if kept, err := files.Read(path, maxLine); err == nil && bytes.Equal(kept, line) {
		return nil
	}
	return files.WriteBytes(path, files.Mode{Replace: true, Private: true}, line)
}

func savedSchedule(dir string) (schedule, error) {
	path := filepath.Join(dir, scheduleFile)
	text, err := files.ReadText(path, maxLine)
	if err != nil {
		return schedule{}, err
	}
	if body, sound := decodeLine(nil, bytes.TrimSpace(text)); sound {
		if saved, err := wire.Decode[schedule](body); err == nil && saved.Format == scheduleFormat {
			return *saved, nil
		}
	}
	return schedule{}, fmt.Errorf("%s is damaged", path)
}

// agreedSchedule reads an agreement's folder without verifying it. A journal
// names the receipt by its digest, and the receipt the offer, so a schedule with
// a journal's header is the one that was verified when that journal was begun.
func agreedSchedule(dir string) (schedule, error) {
	token, err := files.Read(filepath.Join(dir, filepath.Base(wire.ReceiptPath)), wire.MaxFileBytes)
	if err != nil {
		return schedule{}, err
	}
	document, err := files.Read(filepath.Join(dir, filepath.Base(wire.OfferPath)), wire.MaxFileBytes)
	if err != nil {
		return schedule{}, err
	}
	receipt, receiptErr := wire.ParseSigned[wire.Receipt](string(token))
	offer, offerErr := wire.ParseDoc[wire.Offer](document)
	if receiptErr != nil || offerErr != nil || receipt.Body.OfferDigest != offer.Digest {
		return schedule{}, fmt.Errorf("the receipt or offer in %s was changed", dir)
	}
	// Only the authority says which endpoint is the service's, so take the strictest.
	var strictest wire.Seconds
	for i, duty := range offer.Body.ReportUsage {
		if i == 0 || duty.DeadlineSeconds < strictest {
			strictest = duty.DeadlineSeconds
		}
	}
	return newSchedule(&offer.Body, receipt, strictest), nil
}

// findSchedule turns to the agreement's folder if the custody folder has none,
// as in one that an earlier release made.
func findSchedule(place Place) (schedule, error) {
	saved, savedErr := savedSchedule(place.Dir())
	if savedErr == nil {
		return saved, nil
	}
	agreed, err := agreedSchedule(place.Agreement)
	if err == nil {
		return agreed, nil
	}
	if !errors.Is(savedErr, fs.ErrNotExist) {
		err = fmt.Errorf("%w, and %w", savedErr, err)
	}
	return schedule{}, fmt.Errorf("the deadlines of the copies in %s cannot be read: %w. %s", place.Dir(), err, purgeAdvice)
}
