package archive

import (
	"slices"

	"github.com/odexaevidence/odexa-evidence/internal/archive/blobs"
	"github.com/odexaevidence/odexa-evidence/internal/archive/storage"
)

// CopiedDivergence is a fork or a rollback that a copy brought in, with the agreement of its later snapshot.
type CopiedDivergence struct {
	Origin      string `json:"origin"`
	ServiceID   string `json:"service_id"`
	AgreementID string `json:"agreement_id"`
	Divergence
}

// Flagged reports whether a merge brought in a fork or a rollback that is not acknowledged.
func (c *Copied) Flagged() bool {
	return c.Merged && slices.ContainsFunc(c.Divergences, func(d CopiedDivergence) bool { return !d.Known })
}

// noteDivergences lists those that the other archive shows now, and did not with its first imports.
func (c *copying) noteDivergences(written storage.Reader, importsBefore int64) error {
	if len(c.departing) == 0 {
		return nil
	}
	files := blobs.New(written)
	return eachFamily(written, func(f *family) error {
		if !slices.ContainsFunc(f.subjects, func(subject *storage.AgreementRow) bool { return c.departing[subject.ID] }) {
			return nil
		}
		summaries, err := f.summaries(written)
		if err != nil {
			return err
		}
		w, err := walkHistory(files, summaries)
		if err != nil {
			return err
		}
		acknowledged, err := w.acknowledged(c.known)
		if err != nil {
			return err
		}
		splits, err := w.newSplits(func(s *storage.Summary) bool { return s.Number > importsBefore })
		for _, s := range splits {
			subject := f.subjectOf(s.later)
			d := CopiedDivergence{subject.Origin, subject.ServiceID, subject.AgreementID, s.Divergence}
			d.Known = acknowledged[s]
			c.Divergences = append(c.Divergences, d)
		}
		return err
	})
}
