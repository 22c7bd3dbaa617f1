package service

import (
	"context"
	"database/sql"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/api"
)

// barParties bars each party whose key a revision lists as a service's. No bundle
// can hold both, so such a party joins no more agreements. It still reports on
// those that it has, which stay under the revision before.
func barParties(ctx context.Context, tx *sql.Tx, revision *wire.Revision) error {
	for _, listed := range revision.Body.Services {
		for _, key := range listed.Keys {
			_, err := tx.ExecContext(ctx, `INSERT OR IGNORE INTO barred_parties SELECT party_id FROM parties WHERE kid = ?`, api.KidOf(key.JWK))
			if err != nil {
				return err
			}
		}
	}
	return nil
}

func refuseBarred(party wire.ID) error {
	return api.Refuse(wire.Faultf(wire.UntrustedParty, "party %q shares a key with a service of the origin; it needs a new id and key for anything but its earlier agreements' reports and statuses", party))
}

// findClash holds the step to the revision before one that lists a key of the agreement's parties.
func (l *lockedAgreement) findClash() error {
	var parties []wire.Party
	for _, id := range partiesOf(l.Agreement, &l.summary) {
		keys, err := l.Party(id)
		if err != nil {
			return err
		}
		parties = append(parties, keys...)
	}
	l.clash = l.chain.ClashAfter(l.Receipt.Body.AuthorityDigest, parties)
	if l.clash != nil && l.service.firstTime(notice{"clash", l.ID}) {
		l.service.config.Log.Warn("an agreement is held to an earlier revision", "agreement", string(l.ID), "cause", l.clash.String())
	}
	return nil
}

// warnOfBarred names each barred party once.
func (s *Service) warnOfBarred(ctx context.Context) error {
	parties, err := s.store.ids(ctx, `SELECT party_id FROM barred_parties`)
	for _, party := range parties {
		if s.firstTime(notice{"barred", party}) {
			s.config.Log.Warn("the origin has listed a client's key as a service's: the client needs a new id and key, and its agreements go on only while the revision before lasts", "client", string(party))
		}
	}
	return err
}
