package verifier

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/claims"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/rules"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/files"
)

// checkKept looks for each record that a client kept in the bundle's logs. A
// damaged line is an error, unless the bundle is known to be bad regardless.
func (r *run) checkKept(ctx context.Context) error {
	if err := r.scanKept(ctx); len(r.faults) == 0 || ctx.Err() != nil {
		return err
	}
	return nil
}

func (r *run) scanKept(ctx context.Context) (damage error) {
	logged := map[wire.Digest]bool{}
	for _, digest := range r.facts.Statuses {
		logged[digest] = true
	}
	for _, payment := range r.facts.Payments {
		logged[payment.Digest] = true
	}
	r.facts.Kept = new(claims.KeptCount)
	lines := bufio.NewScanner(files.Text(r.Kept))
	lines.Buffer(nil, wire.MaxFileBytes)
	number := 1
	for ; lines.Scan(); number++ {
		line := bytes.TrimSpace(lines.Bytes())
		if len(line) == 0 {
			continue
		}
		token, err := keptToken(line)
		if err != nil && damage == nil {
			damage = fmt.Errorf("line %d of the kept records %w; each line is a JWS, or an acknowledgement with intake_jws", number, err)
		}
		if r.lookForKept(number, token, logged) {
			r.facts.Kept.Checked++
		} else {
			r.facts.Kept.PassedOver++
		}
		if err := cmp.Or(ctx.Err(), r.stopIfFull()); err != nil {
			return err
		}
	}
	if err := lines.Err(); errors.Is(err, bufio.ErrTooLong) {
		return fmt.Errorf("line %d of the kept records is over the limit of 1 MiB; each record needs a line of its own", number)
	} else if err != nil {
		return fmt.Errorf("cannot read the kept records: %w", err)
	}
	return damage
}

// keptToken refuses a line that holds no record at all: passing over a damaged
// file in silence would let an omission go unseen.
func keptToken(line []byte) (string, error) {
	// Files that were joined end to end keep each one's byte order mark.
	token := string(bytes.TrimPrefix(line, []byte("\uFEFF")))
	if strings.HasPrefix(token, "{") {
		var acknowledgement struct {
			Intake string `json:"intake_jws"`
		}
		if json.Unmarshal([]byte(token), &acknowledgement) != nil {
			return "", errors.New("is not one whole JSON object")
		}
		token = acknowledgement.Intake
	}
	if strings.Count(token, ".") != 2 || strings.ContainsAny(token, " \t\",") {
		return "", errors.New("holds no compact JWS")
	}
	return token, nil
}

// lookForKept reports whether the record could be held against the logs.
func (r *run) lookForKept(line int, token string, logged map[wire.Digest]bool) bool {
	envelope, err := wire.ParseEnvelope(token)
	if err != nil {
		return false
	}
	switch envelope.Kind {
	case wire.KindIntake:
		intake, err := wire.Open[wire.Intake](envelope)
		if err != nil {
			return false
		}
		sequence, reports := intake.Body.Sequence, r.facts.Reports
		inRange := 1 <= sequence && sequence <= wire.Int(reports.Len())
		return inRange && reports.At(int(sequence)-1).IntakeDigest == envelope.Digest ||
			checkOmitted(r, line, intake, intake.Body.Binding, intake.Body.AgreementID, inRange)
	case wire.KindStatus:
		status, err := wire.Open[wire.Status](envelope)
		return err == nil && (logged[envelope.Digest] || checkOmitted(r, line, status, status.Body.Binding, status.Body.AgreementID, false))
	case wire.KindPayment:
		payment, err := wire.Open[wire.Payment](envelope)
		return err == nil && (logged[envelope.Digest] || checkOmitted(r, line, payment, payment.Body.Binding, payment.Body.AgreementID, false))
	}
	return false
}

// checkOmitted takes a record that is not in its log, and reports whether it
// should have been. displaced says that another record has its place.
func checkOmitted[T wire.AuthorityRecord](r *run, line int, record *wire.Signed[T], binding wire.Binding, id wire.ID, displaced bool) bool {
	agreement, cited := r.facts.Agreement, (*record.Body).Cite()
	if id != agreement.ID || !binding.Equal(agreement.Binding) || !displaced && cited.At.Add(wire.Skew) >= r.facts.Manifest.SnapshotAt {
		return false
	}
	authorization, faults := rules.Verify(r.facts.Chain, record, agreement.Scope())
	if len(faults) > 0 || len(r.Anchors.CheckRevoked(record.Kid, *authorization.Key)) > 0 {
		return false
	}
	r.add(wire.Faultf(wire.OmittedRecord, "the bundle lacks the %s of %s (%s) on line %d of the kept records", cited.Kind, cited.At, record.Digest, line))
	return true
}
