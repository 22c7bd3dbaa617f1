package service

import (
	"github.com/odexaevidence/odexa-evidence/internal/evidence/rules"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/api"
)

// authority is the origin's current revision.
func (st *transaction) authority() *wire.Revision { return st.chain.Newest() }

// cited is the revision that the step's signed records cite.
func (st *transaction) cited() *wire.Revision {
	if st.clash != nil {
		return st.clash.Before
	}
	return st.authority()
}

// signer requires that the current authority lets one of the service's keys sign
// that kind of record for a resource, from now until the commit.
func (st *transaction) signer(kind wire.Kind, resource wire.URL) (wire.Signer, error) {
	if err := st.service.store.tenant.Appointed(&st.authority().Body, st.at, "", resource); err != nil {
		return wire.Signer{}, err
	}
	var firstDenial error
	for _, key := range st.service.config.Keys {
		signer := wire.Signer{Key: key}
		kid, denial := st.kidOf(kind, signer, resource, st.at)
		if denial == nil {
			signer.Kid = kid
			return signer, st.require(func(at wire.Time) error { return st.permits(kind, signer, resource, at) })
		}
		if firstDenial == nil {
			firstDenial = denial
		}
	}
	return wire.Signer{}, firstDenial
}

// permits requires that signer may sign that kind of record at that time.
func (st *transaction) permits(kind wire.Kind, signer wire.Signer, resource wire.URL, at wire.Time) error {
	if st.clash != nil {
		_, denial := st.kidOf(kind, signer, resource, at)
		return denial
	}
	if _, err := rules.Permit(&st.authority().Body, kind, signer.Kid, st.scope(resource), at); err != nil {
		return api.NotAppointed.Because("%v", err)
	}
	return nil
}

func (st *transaction) kidOf(kind wire.Kind, signer wire.Signer, resource wire.URL, at wire.Time) (kid wire.ID, err error) {
	public, err := api.PublicOf(signer.Key)
	if err != nil {
		return "", err
	}
	if st.clash != nil {
		kid, err = st.clash.SigningKid(kind, public, st.scope(resource), at)
	} else {
		kid, err = rules.SigningKid(&st.authority().Body, kind, public, st.scope(resource), at)
	}
	if err != nil {
		return "", api.NotAppointed.Because("%v", err)
	}
	return kid, nil
}

func (st *transaction) scope(resource wire.URL) rules.Scope {
	return rules.Scope{Binding: st.service.store.tenant.Binding, Resource: resource}
}
