package origin

import (
	"cmp"
	"context"
	"crypto/ecdsa"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/odexaevidence/odexa-evidence/internal/authority/address"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/api"
)

var (
	afterHandover = wire.Words{wire.ReceiveEvents, wire.IssueStatus, wire.ExportEvidence}
	ofAService    = append(wire.Words{wire.IssueAgreements}, afterHandover...)
	capabilities  = slices.Concat(ofAService, wire.Words{wire.VerifyPayments, wire.PublishAssets})
)

// Appointment names a service and what it may do. For a service that is already listed, every field but ServiceID may
// be left empty, and then keeps its value.
type Appointment struct {
	ServiceID string
	BaseURL   string
	// DelegationID is empty if the origin runs the service itself. Otherwise the issuer is the origin of BaseURL.
	DelegationID string
	// Capabilities default to the four of an agreement service.
	Capabilities []string
	// Prefixes default to the whole origin. Each ends in a slash.
	Prefixes []string
	// Key is added to the service's others. One that a rotation retired is refused.
	Key *ecdsa.PublicKey
}

// revise publishes the next revision. The keys in use last as long as it does.
func (s *Site) revise(change func(*wire.Authority) error) (Published, error) {
	return s.locked(func() (Published, error) {
		current, err := s.current()
		if err != nil {
			return Published{}, err
		}
		next := &wire.Authority{ProtocolVersion: wire.ProtocolVersion, Origin: s.origin}
		if current != nil {
			// Decoding again gives a copy that shares no list with the history.
			next, err = wire.Decode[wire.Authority](current.Bytes)
			if err != nil {
				return Published{}, err
			}
			next.PreviousDigest = &current.Digest
		}
		next.Revision++
		next.IssuedAt = max(next.IssuedAt, wire.TimeOf(s.clock()))
		extend(next, next.IssuedAt.Add(s.validity))
		if err := change(next); err != nil {
			return Published{}, err
		}
		revision, err := readable(*next)
		if err != nil {
			return Published{}, fmt.Errorf("the authority is unchanged: %w", err)
		}
		published := describe(current, revision)
		if !s.announce(published) {
			return published, nil
		}
		if err := s.revisions().Append(context.Background(), []*wire.Revision{revision}); err != nil {
			return Published{}, err
		}
		return published, s.publish(wire.AuthorityURLPath, revision.Bytes)
	})
}

// extend moves the end of the revision and of its keys in use. A key that is being retired has an earlier end, keeps
// it, and is dropped once it is past.
func extend(authority *wire.Authority, end wire.Time) {
	for i := range authority.Services {
		service := &authority.Services[i]
		for j := range service.Keys {
			if key := &service.Keys[j]; key.NotAfter == authority.ExpiresAt {
				key.NotAfter = end
			} else {
				key.NotAfter = min(key.NotAfter, end-1)
			}
		}
		dropEnded(service, authority.IssuedAt)
	}
	authority.ExpiresAt = end
}

func dropEnded(service *wire.Service, now wire.Time) {
	service.Keys = slices.DeleteFunc(service.Keys, func(key wire.ServiceKey) bool { return key.NotAfter <= now })
}

func find(authority *wire.Authority, id string) (*wire.Service, error) {
	i := slices.IndexFunc(authority.Services, func(service wire.Service) bool {
		return string(service.ServiceID) == id
	})
	if i < 0 {
		return nil, fmt.Errorf("the authority appoints no service %s", wire.Quote(id))
	}
	return &authority.Services[i], nil
}

// addKey lists a key until the revision ends.
func (s *Site) addKey(authority *wire.Authority, service *wire.Service, public *ecdsa.PublicKey) error {
	key, err := wire.JWKOf(public)
	if err != nil {
		return err
	}
	history, err := s.history()
	if err != nil {
		return err
	}
	if by := retiredBy(history.Revisions(), api.KidOf(key)); by != nil {
		return fmt.Errorf("revision %d retired that key, and a retired key is never listed again; "+
			"make a new one with `odexa-evidence keygen`", by.Revision)
	}
	owner, listed := authority.Key(api.KidOf(key))
	switch {
	case listed == nil:
		service.Keys = append(service.Keys, wire.ServiceKey{
			Kid: api.KidOf(key), JWK: key, NotBefore: authority.IssuedAt, NotAfter: authority.ExpiresAt,
		})
	case owner != service:
		return fmt.Errorf("that key is already the key of service %q; give each service its own", owner.ServiceID)
	default:
		listed.NotAfter = authority.ExpiresAt
	}
	return nil
}

// place returns the service that an appointment is for, and lists it with the defaults if it is new.
func (a Appointment) place(authority *wire.Authority) (*wire.Service, error) {
	listed, _ := find(authority, a.ServiceID)
	if listed == nil && (a.BaseURL == "" || a.Key == nil) {
		return nil, fmt.Errorf("the authority appoints no service %s yet, so it needs a base URL and a key",
			wire.Quote(a.ServiceID))
	} else if listed != nil {
		a.BaseURL = cmp.Or(a.BaseURL, string(listed.BaseURL))
	}
	base, err := wire.Parse[wire.URL](strings.TrimSuffix(a.BaseURL, "/") + "/")
	if err != nil {
		return nil, fmt.Errorf("the base URL %w", err)
	}
	origin := authority.Origin
	service := wire.Service{
		ServiceID: wire.ID(a.ServiceID), Issuer: origin, BaseURL: base, Capabilities: ofAService,
		ResourcePrefixes: []wire.URL{wire.URL(origin + "/")},
	}
	if a.DelegationID != "" {
		service.Issuer, service.DelegationID = base.Origin(), new(wire.ID(a.DelegationID))
	}
	switch {
	case listed == nil:
		authority.Services = append(authority.Services, service)
		return &authority.Services[len(authority.Services)-1], nil
	case listed.BaseURL != base || a.DelegationID != "" && !wire.Same(listed.DelegationID, service.DelegationID):
		return nil, fmt.Errorf("service %q has another base URL or delegation, which its agreements are bound to; "+
			"hand over to a service with a new id", a.ServiceID)
	}
	return listed, nil
}

// spellBaseURL normalises an appointment's base URL. A service that was ever listed keeps its spelling, since its
// agreements are bound to that.
func (s *Site) spellBaseURL(a Appointment) (string, error) {
	history, err := s.history()
	if err != nil {
		return "", err
	}
	for _, revision := range slices.Backward(history.Revisions()) {
		if listed, err := find(&revision.Body, a.ServiceID); err == nil {
			return address.URL(a.BaseURL, listed.BaseURL.Origin()), nil
		}
	}
	return address.URL(a.BaseURL, s.origin), nil
}

func (s *Site) appoint(authority *wire.Authority, a Appointment) (err error) {
	a.BaseURL, err = s.spellBaseURL(a)
	if err != nil {
		return err
	}
	service, err := a.place(authority)
	if err != nil {
		return err
	}
	if len(a.Capabilities) > 0 {
		service.Capabilities = api.Words(a.Capabilities)
		if !capabilities.HasAll(service.Capabilities) {
			return fmt.Errorf("the capabilities must be among %v, unlike %q", capabilities, a.Capabilities)
		}
	}
	if len(a.Prefixes) > 0 {
		service.ResourcePrefixes = nil
	}
	for _, typed := range a.Prefixes {
		prefix := address.URL(typed, authority.Origin)
		if wire.URL(prefix).Origin() != authority.Origin {
			return fmt.Errorf("the prefix %s must begin with %s/", wire.Quote(prefix), authority.Origin)
		}
		service.ResourcePrefixes = append(service.ResourcePrefixes, wire.URL(prefix))
	}
	if a.Key == nil {
		return nil
	}
	return s.addKey(authority, service, a.Key)
}

// Appoint adds a service. For one already listed it replaces the capabilities or prefixes, and adds the key, as far as
// they are given.
func (s *Site) Appoint(a Appointment) (Published, error) {
	return s.revise(func(authority *wire.Authority) error { return s.appoint(authority, a) })
}

// RotateKey gives a service a new key. Its other keys stay valid for overlap.
func (s *Site) RotateKey(serviceID string, key *ecdsa.PublicKey, overlap time.Duration) (Published, error) {
	return s.revise(func(authority *wire.Authority) error {
		service, err := find(authority, serviceID)
		if err != nil {
			return err
		}
		end := min(authority.IssuedAt.Add(wire.Seconds(overlap/time.Second)), authority.ExpiresAt-1)
		for i := range service.Keys {
			service.Keys[i].NotAfter = min(service.Keys[i].NotAfter, end)
		}
		err = s.addKey(authority, service, key)
		dropEnded(service, authority.IssuedAt)
		return err
	})
}

// HandOver appoints a successor, and leaves the predecessor only the right to collect reports, state status and export
// for the agreements that it made. The successor's prefixes default to the predecessor's. One that is already listed
// gains the defaults, and loses nothing.
func (s *Site) HandOver(predecessorID string, successor Appointment) (Published, error) {
	return s.revise(func(authority *wire.Authority) error {
		predecessor, err := find(authority, predecessorID)
		if err != nil {
			return err
		}
		if !predecessor.Capabilities.Has(wire.IssueAgreements) || predecessorID == successor.ServiceID {
			return fmt.Errorf(
				"a handover is from a service that issues agreements to another one, and not from %q to %q",
				predecessorID, successor.ServiceID)
		}
		predecessor.Capabilities = slices.DeleteFunc(predecessor.Capabilities, func(w wire.Word) bool {
			return !afterHandover.Has(w)
		})
		var own wire.Service
		if listed, _ := find(authority, successor.ServiceID); listed != nil {
			own = *listed
		}
		if len(successor.Capabilities) == 0 {
			successor.Capabilities = union(own.Capabilities, ofAService)
		}
		if len(successor.Prefixes) == 0 {
			successor.Prefixes = union(own.ResourcePrefixes, predecessor.ResourcePrefixes)
		}
		return s.appoint(authority, successor)
	})
}

func union[List ~[]T, T ~string](lists ...List) (all []string) {
	for _, item := range slices.Concat(lists...) {
		if !slices.Contains(all, string(item)) {
			all = append(all, string(item))
		}
	}
	return all
}

// Withdraw ends an appointment altogether: the service can no longer take reports or export either. Every copy that is
// still held under its agreements is then end_missing, which [Site.HandOver] avoids.
func (s *Site) Withdraw(serviceID string) (Published, error) {
	return s.revise(func(authority *wire.Authority) error {
		_, err := find(authority, serviceID)
		authority.Services = slices.DeleteFunc(authority.Services, func(service wire.Service) bool {
			return string(service.ServiceID) == serviceID
		})
		return err
	})
}

// Renew publishes the same appointments for a new period.
func (s *Site) Renew() (Published, error) {
	return s.revise(func(*wire.Authority) error { return nil })
}
