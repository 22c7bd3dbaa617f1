package service

import (
	"cmp"

	"github.com/odexaevidence/odexa-evidence/exchange/service/internal/storage"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/rules"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/api"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/watch"
)

// transaction is one operation under the write lock, with the service that signs for it.
type transaction struct {
	*storage.Tx
	service *Service
	// signed outlasts the transaction, for the next run of its job. It is nil where nothing is signed.
	signed signatures
}

// lockedAgreement is one agreement in a transaction.
type lockedAgreement struct {
	*transaction
	*storage.Agreement
}

func (l *lockedAgreement) resource() wire.URL { return l.Offer.Body.ResourceURL }

// lock is [storage.Tx.Lock] for an agreement that is not void. It logs a clash once.
func (s *Service) lock(tx *storage.Tx, a *rules.Agreement) (*storage.Agreement, error) {
	if err := s.checkReceipt(tx.Chain, a); err != nil {
		return nil, err
	}
	locked, err := tx.Lock(a)
	if tx.Clash != nil && s.firstTime(notice{"clash", a.ID}) {
		s.config.Log.Warn("an agreement is held to an earlier revision", "agreement", string(a.ID),
			"cause", tx.Clash.String())
	}
	return locked, err
}

// operation is the part of a request that needs the write lock.
type operation struct {
	agreement wire.ID // the one that it changes, if it exists yet
	run       func(*transaction) ([]byte, error)
}

// onAgreement returns an operation that first locks an agreement.
func onAgreement(a *rules.Agreement, work func(*lockedAgreement) ([]byte, error)) operation {
	return operation{a.ID, func(tx *transaction) ([]byte, error) {
		locked, err := tx.service.lock(tx.Tx, a)
		if err != nil {
			return nil, err
		}
		return work(&lockedAgreement{tx, locked})
	}}
}

// write runs work under the write lock, and returns once its rows are durable.
func (s *Service) write(c *call, seen watch.Observation, work operation) ([]byte, error) {
	return s.queue.Do(c.ctx, s.job(c.who, seen, work))
}

// job puts before work the checks that every write needs. who is nil for the service's own work.
func (s *Service) job(who *caller, seen watch.Observation, work operation) *storage.Job {
	var at wire.Time
	signed := signatures{}
	j := &storage.Job{Seen: seen, Agreement: work.agreement}
	if who != nil {
		j.SecretHash = who.hash
	}
	j.Work = func(tx *storage.Tx) ([]byte, error) {
		now := s.config.Clock()
		// A job that is run again keeps its time, so that it makes the record that was signed meanwhile.
		at = cmp.Or(at, wire.TimeOf(now))
		tx.At = at
		// The credential may have been disabled, or its party barred, while the job waited.
		if who != nil {
			if _, err := authenticate(tx.Reader, who.hash, who.seeksGrant); err != nil {
				return nil, err
			}
		}
		if err := cmp.Or(api.Recent(seen, now), s.checkClock(seen, now)); err != nil {
			return nil, err
		}
		return work.run(&transaction{tx, s, signed})
	}
	return j
}

// replay looks for the original answer to a request that was made before. It returns nil and no error if the request is
// new.
type replay func(storage.Reader) ([]byte, error)

// once answers a retry from the store, even during an outage of the origin, and otherwise runs work under current
// authority. It looks again under the write lock, since a retry can overtake its original. prepare, if not nil, fetches
// whatever else work needs from the origin.
func (s *Service) once(
	c *call, original replay, prepare func(watch.Observation) error, work operation,
) ([]byte, error) {
	if reply, err := original(s.db.Reader(c.ctx)); reply != nil || err != nil {
		return s.repeat(c, reply, err)
	}
	seen, err := observe(c.ctx, s.watch)
	if err == nil && prepare != nil {
		err = prepare(seen)
	}
	if err != nil {
		return nil, err
	}
	isRetry := false
	reply, err := s.write(c, seen, operation{work.agreement, func(tx *transaction) ([]byte, error) {
		reply, err := original(tx.Reader)
		if isRetry = reply != nil || err != nil; isRetry {
			return reply, err
		}
		return work.run(tx)
	}})
	if isRetry {
		return s.repeat(c, reply, err)
	}
	return reply, err
}

// repeat returns an original answer once it is durable. PostgreSQL shows a commit that its standby lacks, if the wait
// for that was given up.
func (s *Service) repeat(c *call, original []byte, err error) ([]byte, error) {
	if err == nil {
		err = s.db.Check(c.ctx)
	}
	if err != nil {
		return nil, err
	}
	return original, nil
}
