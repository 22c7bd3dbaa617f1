package gateway

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/api"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/watchdb"
	"github.com/odexaevidence/odexa-evidence/internal/sqlite"
)

const journalFormat = "odexa-gateway-1"

const schema = watchdb.Schema + `
CREATE TABLE meta (key TEXT PRIMARY KEY, value TEXT NOT NULL);
CREATE TABLE deliveries (
    position   INTEGER PRIMARY KEY,
    request_id TEXT NOT NULL UNIQUE,
    state      TEXT NOT NULL,  -- admitted, in_flight, sent or partial
    admission  TEXT NOT NULL,  -- the service's answer, which holds no token
    started_at INTEGER,
    report     TEXT,           -- made in the commit that ends the delivery
    intake     TEXT,
    refusal    TEXT,           -- why the collector will never take the report
    attempts   INTEGER NOT NULL DEFAULT 0
);
CREATE INDEX outbox ON deliveries (attempts, position) WHERE ` + waiting + ";"

const waiting = "report IS NOT NULL AND intake IS NULL AND refusal IS NULL"

func openJournal(ctx context.Context, path string, service *api.Client) (*sql.DB, error) {
	// SQLite would make the file readable by everyone.
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, fmt.Errorf("cannot open the journal: %w", err)
	}
	info, err := file.Stat()
	if err := errors.Join(err, file.Close()); err != nil {
		return nil, err
	}
	// A file that turns out to be something else must be left as it was.
	db, err := sqlite.Open(path, sqlite.Options{Access: sqlite.ReadWrite, WAL: info.Size() == 0})
	if err != nil {
		return nil, err
	}
	// Writers then queue here, and not in SQLite's sleeping retries.
	db.SetMaxOpenConns(1)
	if err := sqlite.Write(ctx, db, func(tx *sql.Tx) error { return claim(ctx, tx, ownerName(service)) }); err != nil {
		db.Close()
		return nil, fmt.Errorf("cannot use %s as the journal: %w", path, err)
	}
	return db, nil
}

func ownerName(service *api.Client) string {
	return fmt.Sprintf("gateway %q of %s", service.ID, wire.Encode(service.Tenant))
}

func (g *Gateway) checkJournalInPlace() error {
	if err := g.file.CheckInPlace(); err != nil {
		return unavailable(
			"the gateway's journal was moved or replaced; its operator must put it back, or restart the gateway", err)
	}
	return nil
}

// claim fills an empty database, and refuses another owner's.
func claim(ctx context.Context, tx *sql.Tx, owner string) error {
	var tables int
	if err := tx.QueryRowContext(ctx, "SELECT count(*) FROM sqlite_schema").Scan(&tables); err != nil {
		return err
	}
	if tables == 0 {
		if _, err := tx.ExecContext(ctx, schema); err != nil {
			return err
		}
		_, err := tx.ExecContext(ctx, "INSERT INTO meta VALUES ('format', ?), ('owner', ?)", journalFormat, owner)
		return err
	}
	known, err := ownerOf(ctx, tx)
	if err == nil && known != owner {
		return fmt.Errorf("it belongs to %s; give each gateway and service its own", known)
	}
	return err
}

func ownerOf(ctx context.Context, q sqlite.Querier) (owner string, err error) {
	err = q.QueryRowContext(ctx,
		"SELECT b.value FROM meta a, meta b WHERE a.key = 'format' AND a.value = ? AND b.key = 'owner'", journalFormat).
		Scan(&owner)
	const noSuchTable = 1 // SQLITE_ERROR
	if errors.Is(err, sql.ErrNoRows) || sqlite.Code(err) == noSuchTable {
		return "", fmt.Errorf("it is not a gateway's journal of format %s; "+
			"give the file that `odexa-evidence gateway run --journal` made", journalFormat)
	}
	return owner, err
}

// steps are the statements of every delivery, prepared once.
type steps struct{ admit, begin, finish, answer *sql.Stmt }

func prepareSteps(ctx context.Context, db *sql.DB) (steps, error) {
	var errs []error
	prepare := func(query string) *sql.Stmt {
		statement, err := db.PrepareContext(ctx, query)
		errs = append(errs, err)
		return statement
	}
	prepared := steps{
		admit: prepare(`INSERT INTO deliveries (request_id, state, admission) VALUES (?, 'admitted', ?)`),
		begin: prepare(`UPDATE deliveries SET state = 'in_flight', started_at = ?
			WHERE request_id = ? AND state = 'admitted'`),
		finish: prepare(`UPDATE deliveries SET state = ?, report = ? WHERE request_id = ? AND state = 'in_flight'`),
		answer: prepare(`UPDATE deliveries SET report = ?, intake = ?, refusal = ?, attempts = attempts + 1
			WHERE request_id = ? AND intake IS NULL`),
	}
	return prepared, errors.Join(errs...)
}

func (g *Gateway) journalAdmission(ctx context.Context, admitted *api.Admitted) error {
	_, err := g.steps.admit.ExecContext(ctx, admitted.RequestID, string(wire.Encode(admitted)))
	return err
}

// begin marks an admission as used, if all that it rests on still holds. That can be done once.
func (g *Gateway) begin(ctx context.Context, a *admission) (started wire.Time, err error) {
	err = sqlite.Write(ctx, g.db, func(tx *sql.Tx) (err error) {
		seen := a.seen
		// Another request may have brought a newer revision since.
		if seen.Chain, err = g.history.LoadIn(ctx, tx); err != nil {
			return err
		}
		now := g.service().Clock()
		if wire.TimeOf(now) >= a.ExpiresAt {
			return api.ServiceUnavailable.Because(
				"the admission expired at %s, before the delivery could begin; ask again", a.ExpiresAt)
		}
		if err := g.service().Current(seen, now, wire.IssueAgreements, a.ResourceURL); err != nil {
			return err
		}
		// The clock may have stepped back since the admission was checked.
		started = max(wire.TimeOf(now), a.AdmittedAt.Add(-wire.Skew))
		return advance(ctx, tx.StmtContext(ctx, g.steps.begin), int64(started), a.RequestID)
	})
	return started, err
}

// advance runs a step that an admission can take only once.
func advance(ctx context.Context, step *sql.Stmt, args ...any) error {
	result, err := step.ExecContext(ctx, args...)
	if err != nil {
		return err
	}
	changed, err := result.RowsAffected()
	if err == nil && changed == 0 {
		return api.RequestReplayed.Because("the admission was already used")
	}
	return err
}

func endState(whole bool) string {
	if whole {
		return "sent"
	}
	return "partial"
}

// finish ends a delivery and queues its report, in one commit.
func (g *Gateway) finish(
	ctx context.Context, a *api.Admitted, delivery wire.Delivery, ended time.Time, whole bool,
) error {
	report, err := g.draftReport(a, delivery, ended, whole)
	if err != nil {
		return err
	}
	return advance(ctx, g.steps.finish, endState(whole), report.Token, a.RequestID)
}

// journalUnused ends an admission under which no answer has begun, whether or not it was journalled, and queues the
// report that nothing was delivered. It leaves any other as it is.
func (g *Gateway) journalUnused(ctx context.Context, a *api.Admitted) error {
	nothing := wire.Delivery{RequestID: a.RequestID, StartedAt: a.AdmittedAt, ContentDigest: wire.DigestOf(nil)}
	report, err := g.draftReport(a, nothing, a.AdmittedAt.Std(), false)
	if err != nil {
		return err
	}
	_, err = g.db.ExecContext(ctx, `INSERT INTO deliveries (request_id, state, admission, report)
		VALUES (?, 'partial', ?, ?)
		ON CONFLICT (request_id) DO UPDATE SET state = 'partial', report = excluded.report WHERE state = 'admitted'`,
		a.RequestID, string(wire.Encode(a)), report.Token)
	return err
}

// draftReport leaves the signing until the report is sent, so that no absent signer can lose it.
func (g *Gateway) draftReport(
	a *api.Admitted, delivery wire.Delivery, ended time.Time, whole bool,
) (*wire.Signed[wire.Report], error) {
	eventType := wire.DeliveryPartial
	if whole {
		eventType = wire.DeliverySent
	}
	return wire.Draft(g.signer, wire.Report{
		Binding: a.Binding, AgreementID: a.AgreementID, ReporterID: g.service().ID, EventID: a.RequestID,
		Source: wire.FromGateway, EventType: eventType,
		OccurredAt:  max(wire.TimeOf(ended), delivery.StartedAt),
		ResourceURL: a.ResourceURL, PolicyID: a.PolicyID, PolicyRevision: a.PolicyRevision, Action: api.Retrieve,
		Purposes: a.Purposes, Delivery: &delivery,
	})
}

// Entry is one admission in a journal.
type Entry struct {
	RequestID   string    `json:"request_id"`
	AgreementID string    `json:"agreement_id"`
	ResourceURL string    `json:"resource_url"`
	AdmittedAt  time.Time `json:"admitted_at"`
	// State is admitted, in_flight, sent or partial. After a crash, admitted becomes partial with no bytes, and
	// in_flight stays as it is and is never reported: what was sent is not known.
	State string `json:"state"`
	Bytes int64  `json:"bytes"` // of a sent or partial delivery
	// IntakeJWS is the collector's verified acknowledgement, once there is one.
	IntakeJWS string `json:"intake_jws,omitzero"`
	// ReportJWS and Admission come with IntakeJWS. They are what a restore needs to put the delivery back.
	ReportJWS string          `json:"report_jws,omitzero"`
	Admission json.RawMessage `json:"admission,omitzero"`
	// Refusal says why the collector will never take the report.
	Refusal string `json:"refusal,omitzero"`
}

// ReadJournal calls each for every entry, oldest first. A gateway may be running.
func ReadJournal(ctx context.Context, path string, each func(Entry) error) error {
	visitor, err := sqlite.Visit(ctx, path)
	if err != nil {
		return fmt.Errorf("cannot open the journal: %w", err)
	}
	defer visitor.Close()
	return visitor.Use(func(db *sql.DB, _ func() error) error { return readEntries(ctx, db, path, each) })
}

func readEntries(ctx context.Context, db *sql.DB, path string, each func(Entry) error) error {
	if _, err := ownerOf(ctx, db); err != nil {
		return fmt.Errorf("cannot read %s: %w", path, err)
	}
	return sqlite.Each(ctx, db, func(rows *sql.Rows) error {
		var entry Entry
		var admission []byte
		var token string
		if err := rows.Scan(&entry.State, &admission, &token, &entry.IntakeJWS, &entry.Refusal); err != nil {
			return err
		}
		admitted, err := wire.Decode[api.Admitted](admission)
		if err != nil {
			return err
		}
		entry.RequestID, entry.AgreementID = string(admitted.RequestID), string(admitted.AgreementID)
		entry.ResourceURL, entry.AdmittedAt = string(admitted.ResourceURL), admitted.AdmittedAt.Std()
		if report, err := wire.ParseSigned[wire.Report](token); err == nil && report.Body.Delivery != nil {
			entry.Bytes = int64(report.Body.Delivery.Bytes)
			if entry.IntakeJWS != "" && !report.IsDraft() {
				entry.ReportJWS, entry.Admission = token, wire.Encode(admitted.Admission)
			}
		}
		return each(entry)
	}, `SELECT state, admission, coalesce(report, ''), coalesce(intake, ''), coalesce(refusal, '')
		FROM deliveries ORDER BY position`)
}
