package service

import (
	"github.com/odexaevidence/odexa-evidence/internal/evidence/rules"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/api"
)

// cited returns the revision that the transaction's signed records cite.
func (tx *transaction) cited() *wire.Revision {
	if tx.Clash != nil {
		return tx.Clash.Before
	}
	return tx.Authority()
}

// signer returns one of the service's keys that the current authority lets sign that kind of record for a resource,
// from now until the commit.
func (tx *transaction) signer(kind wire.Kind, resource wire.URL) (wire.Signer, error) {
	if err := tx.service.db.Tenant.Appointed(&tx.Authority().Body, tx.At, "", resource); err != nil {
		return wire.Signer{}, err
	}
	var firstDenial error
	for _, key := range tx.service.config.Keys {
		signer := wire.Signer{Key: key}
		kid, denial := tx.kidOf(kind, signer, resource, tx.At)
		if denial == nil {
			signer.Kid = kid
			return signer, tx.Require(func(at wire.Time) error { return tx.permits(kind, signer, resource, at) })
		}
		if firstDenial == nil {
			firstDenial = denial
		}
	}
	return wire.Signer{}, firstDenial
}

// signatures holds the tokens that a key outside the process has signed for one job, by their drafts.
type signatures map[string]string

// sign signs a record of a job. A key outside the process is never waited for under the write lock. Its job goes on
// with a draft, which fixes the payloads of the jobs behind it, and is run again once they have all been signed.
func sign[T wire.Record](tx *transaction, signer wire.Signer, body T) (*wire.Signed[T], error) {
	record, err := wire.Draft(signer, body)
	if err != nil || !record.IsDraft() {
		return record, err
	}
	if token, known := tx.signed[record.Token]; known {
		return wire.ParseSigned[T](token)
	}
	tx.Await(func() error {
		complete, err := wire.Complete(signer, record)
		if err == nil {
			tx.signed[record.Token] = complete.Token
		}
		return err
	})
	return record, nil
}

// permits requires that signer may sign that kind of record at that time.
func (tx *transaction) permits(kind wire.Kind, signer wire.Signer, resource wire.URL, at wire.Time) error {
	if tx.Clash != nil {
		_, denial := tx.kidOf(kind, signer, resource, at)
		return denial
	}
	if _, err := rules.Permit(&tx.Authority().Body, kind, signer.Kid, tx.scope(resource), at); err != nil {
		return api.NotAppointed.Because("%v", err)
	}
	return nil
}

func (tx *transaction) kidOf(kind wire.Kind, signer wire.Signer, resource wire.URL, at wire.Time) (kid wire.ID, err error) {
	public, err := wire.PublicOf(signer.Key)
	if err != nil {
		return "", err
	}
	if tx.Clash != nil {
		kid, err = tx.Clash.SigningKid(kind, public, tx.scope(resource), at)
	} else {
		kid, err = rules.SigningKid(&tx.Authority().Body, kind, public, tx.scope(resource), at)
	}
	if err != nil {
		return "", api.NotAppointed.Because("%v", err)
	}
	return kid, nil
}

func (tx *transaction) scope(resource wire.URL) rules.Scope {
	return rules.Scope{Binding: tx.service.db.Tenant.Binding, Resource: resource}
}
