// Package postgres opens a provider's evidence tables in PostgreSQL for an
// export, which needs only SELECT. It also reads the URL of the agreement service's store.
package postgres

import (
	"context"
	"database/sql"
	_ "embed"
	"errors"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5/stdlib"

	"github.com/odexaevidence/odexa-evidence/internal/store/tables"
)

// Schema creates the evidence tables.
//
//go:embed schema.sql
var Schema string

// maxConnections spares the server of a live service, however many cores we have.
const maxConnections = 8

type source struct {
	db       *sql.DB
	name     string
	kind     tables.Kind
	settings serverSettings
	settling settling
}

// Open connects to the database at a URL, and checks that its tables can hold evidence.
func Open(ctx context.Context, address string) (tables.Source, error) {
	config, settings, err := configOf(address)
	if err != nil {
		return nil, err
	}
	s := &source{db: stdlib.OpenDB(*config), name: nameOf(config), settings: settings}
	s.db.SetMaxOpenConns(maxConnections)
	s.db.SetMaxIdleConns(maxConnections)
	err = s.check(ctx)
	if err == nil {
		return s, nil
	}
	s.db.Close()
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	return nil, err
}

func (s *source) check(ctx context.Context) error {
	if err := s.db.PingContext(ctx); err != nil {
		return s.connectionError(err)
	}
	err := s.transact(ctx, func(tx *sql.Tx) error {
		if err := checkTables(ctx, tx); err != nil {
			return s.unusable(err)
		}
		return nil
	})
	if err != nil {
		return err
	}
	return s.Read(ctx, func(r *tables.Reader) error {
		marker, err := r.Marker()
		if errors.Is(err, tables.ErrAbsent) {
			return tables.Unmarked(s.name)
		}
		if err != nil {
			return fmt.Errorf("cannot read the store %s: %w", s.name, err)
		}
		s.kind, err = tables.KindMarked(s.name, marker)
		return err
	})
}

func (s *source) connectionError(err error) error {
	return Unreachable(s.name, err)
}

// ErrUnreachable marks a connection that was lost, or could not be made.
var ErrUnreachable = errors.New("cannot reach the store")

// Unreachable returns an [ErrUnreachable]. It puts on one line the attempts that pgx lists on several.
func Unreachable(name string, cause error) error {
	return fmt.Errorf("%w %s: %s", ErrUnreachable, name, strings.Join(strings.Fields(cause.Error()), " "))
}

func (s *source) Name() string      { return s.name }
func (s *source) Kind() tables.Kind { return s.kind }
func (s *source) Close() error      { return s.db.Close() }

func (s *source) Read(ctx context.Context, read func(*tables.Reader) error) error {
	if err := s.awaitService(ctx); err != nil {
		return err
	}
	return s.transact(ctx, func(tx *sql.Tx) error { return read(tables.NewReader(ctx, tx, tables.PostgreSQL)) })
}

// transact runs use on one snapshot, in which the server hides no row in silence.
func (s *source) transact(ctx context.Context, use func(*sql.Tx) error) error {
	// At the default level each query would see the rows committed since the last.
	tx, err := s.db.BeginTx(ctx, &sql.TxOptions{Isolation: sql.LevelRepeatableRead, ReadOnly: true})
	if err != nil {
		return s.connectionError(err)
	}
	// There is nothing to commit, and a connection lost after the last row changes no result.
	defer tx.Rollback()
	if err := s.settings.apply(ctx, tx); err != nil {
		return s.unusable(err)
	}
	// This comes last, so that no setting undoes it.
	if err := requireAllRows(ctx, tx); err != nil {
		return s.unusable(err)
	}
	err = use(tx)
	if failed, ok := errors.AsType[*tables.ReadError](err); ok && isRowSecurity(failed) {
		return s.unusable(rowSecurityError(failed.Table))
	}
	return explainTimeout(err)
}

func (s *source) unusable(err error) error {
	return fmt.Errorf("cannot use the store %s: %w", s.name, err)
}
