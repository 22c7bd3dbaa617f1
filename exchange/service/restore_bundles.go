package service

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/odexaevidence/odexa-evidence/bundle"
	"github.com/odexaevidence/odexa-evidence/exchange"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/claims"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/rules"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/verifier"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/store"
)

var errFork = errors.New("it contradicts the backup or an earlier bundle, so the history has already forked; leave out the side that is not to go on")

func (r *restorer) restoreBundle(ctx context.Context, path string) error {
	facts, err := r.verifyBundle(ctx, path)
	if err != nil {
		return err
	}
	return r.transact(ctx, func(st *transaction) error {
		if err := st.restoreParties(facts); err != nil {
			return err
		}
		if err := r.restoreAgreement(st, facts); err != nil {
			return err
		}
		l, err := st.open(facts.Agreement)
		if err != nil {
			return err
		}
		before := l.records()
		if err := eachLogLine(path, facts.Manifest, l.restoreLine); err != nil {
			return err
		}
		r.Records += l.records() - before
		return nil
	})
}

func (s summary) records() int { return int(s.Payments + s.Statuses + s.Admissions + s.Reports) }

func (r *restorer) verifyBundle(ctx context.Context, path string) (*claims.Facts, error) {
	chain, err := r.store.history.Load(ctx)
	if err != nil {
		return nil, err
	}
	source, err := bundle.Open(path)
	if err != nil {
		return nil, err
	}
	defer source.Close()
	binding := r.store.tenant.Binding
	anchors := &rules.Anchors{Origins: map[wire.Origin]rules.OriginAnchors{binding.Origin: {Revisions: chain.Revisions()}}}
	facts, err := verifier.Run(ctx, source, verifier.Config{Anchors: anchors})
	if err != nil {
		return nil, err
	}
	if a := facts.Agreement; !a.Binding.Equal(binding) || store.KindOf(a.Profile) != r.store.db.Kind {
		return nil, fmt.Errorf("it holds a %s agreement of service %s, which is not this store's; leave it out", a.Profile, wire.Quote(a.Binding.ServiceID))
	}
	return facts, nil
}

// restoreParties gives a client that the backup lacks a row with no secret.
func (st *transaction) restoreParties(facts *claims.Facts) error {
	for _, party := range facts.Parties.Listed {
		known, err := st.Party(party.PartyID)
		if err != nil {
			return err
		}
		if slices.Contains(known, party) {
			continue
		}
		if len(known) > 0 && known[0].Role != party.Role {
			return fmt.Errorf("party %s: %w", wire.Quote(party.PartyID), errFork)
		}
		if err := st.AddParty(party); err != nil {
			return err
		}
		who := caller{id: party.PartyID, role: exchange.Role(party.Role)}
		switch who.role {
		case exchange.Agent:
			who.principal = facts.Agreement.Offer.Body.PrincipalID
		case exchange.Gateway:
			who.prefixes = wholeOf(facts.Agreement.Binding.Origin)
		}
		if err := st.exec(`INSERT OR IGNORE INTO credentials VALUES (?, ?, ?, ?, NULL)`, who.id, who.role, who.principal, string(wire.Encode(who.prefixes))); err != nil {
			return err
		}
	}
	return nil
}

func (r *restorer) restoreAgreement(st *transaction, facts *claims.Facts) error {
	a := facts.Agreement
	receipt, err := stored[wire.Receipt](st.ctx, st, `SELECT receipt FROM ledgers JOIN agreements USING (agreement_id) WHERE agreement_id = ? OR offer_digest = ?`, a.ID, a.Offer.Digest.String())
	known, err := found(err)
	switch {
	case err != nil:
		return err
	case known && receipt.Digest != a.Receipt.Digest:
		return fmt.Errorf("%s: %w", wire.ReceiptPath, errFork)
	case known:
		return nil
	}
	if err := st.AddDocument(store.PolicyDocument, a.Policy.Bytes); err != nil {
		return err
	}
	if err := st.AddDocument(store.TermsDocument, facts.TermsText); err != nil {
		return err
	}
	if err := st.exec(`INSERT OR IGNORE INTO offers VALUES (?, ?, ?, ?)`, a.Offer.Digest.String(), a.Offer.Body.ClientID, a.Request.Bytes, a.Offer.Bytes); err != nil {
		return err
	}
	r.Agreements++
	return st.insertAgreement(a)
}

// eachLogLine reads a verified bundle a second time, and passes on only bytes
// that its manifest lists. number counts from 1 through a whole log.
func eachLogLine(path string, manifest *wire.Manifest, take func(log wire.Section, number wire.Int, line []byte) error) error {
	source, err := bundle.Open(path)
	if err != nil {
		return err
	}
	defer source.Close()
	if _, _, err := source.Next(); err != nil {
		return err
	}
	for _, listed := range manifest.Members {
		if _, _, err := source.Next(); err != nil {
			return err
		}
		place := wire.PlaceOf(listed.Path)
		if place.Section < wire.Payments {
			continue
		}
		segment, err := io.ReadAll(io.LimitReader(source, int64(listed.Bytes)))
		if err != nil {
			return err
		}
		if wire.DigestOf(segment) != listed.Digest {
			return errors.New("it changed while it was read; try again")
		}
		for i, line := range slices.Collect(bytes.Lines(segment)) {
			number := wire.Int((place.Number-1)*wire.SegmentLines + i + 1)
			if err := take(place.Section, number, line); err != nil {
				return fmt.Errorf("%s line %d: %w", listed.Path, i+1, err)
			}
		}
	}
	return nil
}

// restoreLine appends a line that the store lacks, and requires any other to be the store's own.
func (l *lockedAgreement) restoreLine(log wire.Section, number wire.Int, text []byte) error {
	switch log {
	case wire.Payments:
		return l.restorePayment(number, text)
	case wire.Statuses:
		return l.restoreStatus(number, text)
	case wire.Admissions:
		return l.restoreAdmission(number, text)
	case wire.Reports:
		return l.restoreReport(number, text)
	}
	asset, err := recordIn[wire.Asset, wire.AssetLine](text)
	if err != nil {
		return err
	}
	return l.insertAsset(asset)
}

func (l *lockedAgreement) restorePayment(number wire.Int, text []byte) error {
	payment, err := recordIn[wire.Payment, wire.PaymentLine](text)
	if err != nil {
		return err
	}
	if number <= l.Payments {
		return l.requireSame(payment.Digest, `SELECT jws FROM payments WHERE agreement_id = ? AND sequence = ?`, number)
	}
	l.at = max(l.at, payment.Body.IssuedAt)
	return l.insertPayment(payment)
}

func (l *lockedAgreement) restoreStatus(number wire.Int, text []byte) error {
	status, err := recordIn[wire.Status, wire.StatusLine](text)
	if err != nil {
		return err
	}
	if number <= l.Statuses {
		return l.requireSame(status.Digest, `SELECT jws FROM status_attestations WHERE agreement_id = ? AND sequence = ?`, number)
	}
	l.at = max(l.at, status.Body.IssuedAt)
	return l.insertStatus(status)
}

func (l *lockedAgreement) restoreAdmission(number wire.Int, text []byte) error {
	admission, err := wire.Decode[wire.Admission](text)
	if err != nil {
		return err
	}
	if number > l.Admissions {
		l.at = max(l.at, admission.AdmittedAt)
		return l.insertAdmission(admission)
	}
	var held []byte
	err = l.QueryRowContext(l.ctx, `SELECT admission FROM admissions a JOIN decisions USING (request_id) WHERE a.agreement_id = ? AND sequence = ?`, l.ID, number).Scan(&held)
	if err == nil && !bytes.Equal(held, wire.Encode(admission)) {
		return errFork
	}
	return err
}

func (l *lockedAgreement) restoreReport(number wire.Int, text []byte) error {
	line, err := wire.Decode[wire.ReportLine](text)
	if err != nil {
		return err
	}
	intake, err := wire.ParseSigned[wire.Intake](line.Intake)
	if err != nil {
		return err
	}
	if number <= l.Reports {
		return l.requireSame(intake.Digest, `SELECT intake FROM intakes WHERE agreement_id = ? AND sequence = ?`, number)
	}
	report, err := wire.ParseSigned[wire.Report](line.Report)
	if err != nil {
		return err
	}
	lineage, err := l.resolve(report.Body)
	if err != nil {
		return err
	}
	l.at = max(l.at, intake.Body.ReceivedAt)
	return l.insertReport(report, intake, lineage)
}

// requireSame takes a query for the token at one place in a log.
func (l *lockedAgreement) requireSame(digest wire.Digest, query string, number wire.Int) error {
	var token string
	if err := l.QueryRowContext(l.ctx, query, l.ID, number).Scan(&token); err != nil {
		return err
	}
	held, err := wire.ParseEnvelope(token)
	if err == nil && held.Digest != digest {
		return errFork
	}
	return err
}

func recordIn[T wire.Record, Line interface{ Token() string }](text []byte) (*wire.Signed[T], error) {
	line, err := wire.Decode[Line](text)
	if err != nil {
		return nil, err
	}
	return wire.ParseSigned[T]((*line).Token())
}
