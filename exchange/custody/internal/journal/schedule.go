package journal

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
	// ScheduleFile is the name of the schedule in a custody folder.
	ScheduleFile   = "schedule"
	scheduleFormat = "odexa-custody-schedule-1"
)

// Schedule is all of an agreement that deleting in time needs. The custody folder keeps it, so that no loss in the
// agreement's folder stops a deletion.
type Schedule struct {
	Format           string       `json:"format"`
	AgreementID      wire.ID      `json:"agreement_id"`
	ReceiptDigest    wire.Digest  `json:"receipt_digest"`
	RetentionSeconds wire.Seconds `json:"retention_seconds"`
	UseExpiresAt     wire.Time    `json:"use_expires_at"`
	ReportSeconds    wire.Seconds `json:"report_seconds"`
}

// NewSchedule takes the terms from an offer and its receipt.
func NewSchedule(offer *wire.Offer, receipt *wire.Signed[wire.Receipt], reportSeconds wire.Seconds) Schedule {
	return Schedule{
		scheduleFormat, receipt.Body.AgreementID, receipt.Digest, offer.RetentionSeconds, receipt.Body.UseExpiresAt,
		reportSeconds,
	}
}

// Header returns the first line of the agreement's journal.
func (s Schedule) Header() Header { return Header{journalFormat, s.AgreementID, s.ReceiptDigest} }

// Deadline returns when a copy must be gone.
func (s Schedule) Deadline(planned Intent) wire.Time {
	return rules.CopyDeadline(wire.TimeOf(planned.AcquiredAt), s.RetentionSeconds, s.UseExpiresAt)
}

// Save writes one line, encoded as a journal's first, unless the file holds just that. One that a crash has cut
// short or lost is as good as none, and is written again.
func (s Schedule) Save(dir string) error {
	path := filepath.Join(dir, ScheduleFile)
	line := append(encodeLine(nil, wire.Encode(s)), '\n')
	if kept, err := files.Read(path, maxLine); err == nil && bytes.Equal(kept, line) {
		return nil
	}
	return files.WriteInPlace(path, line)
}

func savedSchedule(dir string) (Schedule, error) {
	path := filepath.Join(dir, ScheduleFile)
	text, err := files.ReadText(path, maxLine)
	if err != nil {
		return Schedule{}, err
	}
	if body, sound := decodeLine(nil, bytes.TrimSpace(text)); sound {
		if saved, err := wire.Decode[Schedule](body); err == nil && saved.Format == scheduleFormat {
			return *saved, nil
		}
	}
	return Schedule{}, fmt.Errorf("%s is damaged", path)
}

// AgreedSchedule makes a schedule from an agreement's folder, without verifying it. A journal names the receipt by its
// digest, and the receipt the offer, so a schedule with a journal's header is the one that was verified when that
// journal was begun.
func AgreedSchedule(dir string) (Schedule, error) {
	token, err := files.Read(filepath.Join(dir, filepath.Base(wire.ReceiptPath)), wire.MaxFileBytes)
	if err != nil {
		return Schedule{}, err
	}
	document, err := files.Read(filepath.Join(dir, filepath.Base(wire.OfferPath)), wire.MaxFileBytes)
	if err != nil {
		return Schedule{}, err
	}
	receipt, receiptErr := wire.ParseSigned[wire.Receipt](string(token))
	offer, offerErr := wire.ParseDoc[wire.Offer](document)
	if receiptErr != nil || offerErr != nil || receipt.Body.OfferDigest != offer.Digest {
		return Schedule{}, fmt.Errorf("the receipt or offer in %s was changed", dir)
	}
	// Only the authority says which endpoint is the service's, so take the strictest.
	var strictest wire.Seconds
	for i, duty := range offer.Body.ReportUsage {
		if i == 0 || duty.DeadlineSeconds < strictest {
			strictest = duty.DeadlineSeconds
		}
	}
	return NewSchedule(&offer.Body, receipt, strictest), nil
}

// FindSchedule reads a custody folder's schedule. If it has none, as one of an earlier release, the agreement gives it.
func FindSchedule(custodyDir, agreementDir string) (Schedule, error) {
	saved, savedErr := savedSchedule(custodyDir)
	if savedErr == nil {
		return saved, nil
	}
	agreed, err := AgreedSchedule(agreementDir)
	if err == nil {
		return agreed, nil
	}
	if !errors.Is(savedErr, fs.ErrNotExist) {
		err = fmt.Errorf("%w, and %w", savedErr, err)
	}
	return Schedule{}, fmt.Errorf("the deadlines of the copies in %s cannot be read: %w. %s",
		custodyDir, err, purgeAdvice)
}
