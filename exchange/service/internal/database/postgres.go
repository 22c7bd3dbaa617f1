package database

import (
	"cmp"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/odexaevidence/odexa-evidence/internal/store/postgres"
)

//go:embed postgres.sql
var serverSchema string

// serverConnections is the most that one process opens.
const serverConnections = 8

// answerWithin is how long the server has for a query outside a transaction, and for each step of a write.
const answerWithin = 20 * time.Second

// writeLimits has the server end a write that stalls, so that a frozen process keeps no lock and holds up no export. It
// also has it send the warning that [noteUnreplicated] needs.
const writeLimits = `SELECT set_config('idle_in_transaction_session_timeout', '10s', true),
	set_config('statement_timeout', '15s', true), set_config('client_min_messages', 'warning', true)`

// The SQLSTATEs that have their own message.
const (
	noSchema       = "3F000"
	undefinedTable = "42P01"
	duplicateTable = "42P07"
)

// serverDB is a database in PostgreSQL.
type serverDB struct {
	pool *pgxpool.Pool
	name string
	// settings are those of the URL.
	settings map[string]string
	lookups  *lookups
	ahead    atomic.Int64  // the server's clock less this machine's, as a time.Duration
	metaOID  atomic.Uint32 // of the first table meta that was seen, or zero
}

// connect refuses a server that could lose a commit.
func connect(ctx context.Context, url string) (*serverDB, error) {
	address, err := postgres.ParseAddress(url)
	if err != nil {
		return nil, err
	}
	db := &serverDB{name: address.Name, settings: address.Settings}
	config, err := pgxpool.ParseConfig("sslmode=disable") // only its defaults for the pool are kept
	if err != nil {
		return nil, err
	}
	config.ConnConfig, config.MaxConns, config.AfterConnect = address.Config, serverConnections, db.setUp
	// In this mode pgx leaves nothing on the server unasked, and so works through any pooler.
	config.ConnConfig.DefaultQueryExecMode = pgx.QueryExecModeExec
	config.ConnConfig.OnNotice = noteUnreplicated
	db.pool, err = pgxpool.NewWithConfig(context.WithoutCancel(ctx), config)
	if err != nil {
		return nil, err
	}
	db.lookups = db.startLookups()
	if err := db.session(ctx, answerWithin, "", (*serverTx).requireDurable); err != nil {
		db.Close()
		return nil, err
	}
	return db, nil
}

// directKey marks a connection that leads to one process of the server for good, and so can keep settings and prepared
// statements.
const directKey = "direct"

// setUp finds whether a new connection is direct. A pooler makes up the process id that it greets a client with.
func (db *serverDB) setUp(ctx context.Context, conn *pgx.Conn) error {
	ctx, cancel := context.WithTimeout(ctx, answerWithin)
	defer cancel()
	var pid uint32
	if err := conn.QueryRow(ctx, `SELECT pg_backend_pid()`).Scan(&pid); err != nil || pid != conn.PgConn().PID() {
		return err
	}
	conn.PgConn().CustomData()[directKey] = true
	return conn.SendBatch(ctx, &pgx.Batch{QueuedQueries: db.settingQueries(false)}).Close()
}

// settingQueries make the URL's settings, for one transaction if local, and otherwise for the connection.
func (db *serverDB) settingQueries(local bool) (queries []*pgx.QueuedQuery) {
	for _, name := range slices.Sorted(maps.Keys(db.settings)) {
		queries = append(queries, &pgx.QueuedQuery{
			SQL: `SELECT set_config($1, $2, ` + strconv.FormatBool(local) + `)`, Arguments: []any{name, db.settings[name]},
		})
	}
	return queries
}

func (db *serverDB) Name() string { return db.name }

func (db *serverDB) Close() error {
	db.lookups.stop()
	db.pool.Close()
	return nil
}

func (db *serverDB) Dialect() Dialect {
	return Dialect{
		InList:     `= ANY (ARRAY(SELECT json_array_elements_text($1)))`,
		SkipLocked: `FOR UPDATE SKIP LOCKED`,
		Usage: `SELECT (SELECT count(*) FROM ledgers), sum(pg_total_relation_size(name::regclass))::bigint
			FROM unnest('{` + strings.Join(tableNames(), ",") + `}'::text[]) name`,
	}
}

// Now reads the server's clock, as each write has last compared it with this machine's.
func (db *serverDB) Now() time.Time { return time.Now().Add(time.Duration(db.ahead.Load())) }

// setClock takes a reading of the server's clock that was made between two of this machine's. It moves Now no further
// than that requires, so that a slow answer does not move it at all.
func (db *serverDB) setClock(before, server, after time.Time) {
	least, most := server.Sub(after), server.Sub(before)+time.Microsecond
	db.ahead.Store(min(max(db.ahead.Load(), int64(least)), int64(most)))
}

func (db *serverDB) Transact(ctx context.Context, mode Mode, work func(Tx) error) error {
	if mode == Snapshot {
		const begin = `BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY`
		return db.session(ctx, 0, begin, func(tx *serverTx) error { return work(tx) })
	}
	// Neither lock holds up a reader.
	lock := `LOCK TABLE meta IN ROW SHARE MODE`
	if mode == Exclusive {
		lock = `LOCK TABLE meta IN EXCLUSIVE MODE`
	}
	return db.session(ctx, answerWithin, beginWrite, func(tx *serverTx) error {
		tx.queue(writeLimits)
		if err := tx.requireDurable(); err != nil {
			return err
		}
		tx.queue(lock)
		return work(tx)
	})
}

// beginWrite has each statement see what was committed before it, and so all that a lock was waited for.
const beginWrite = `BEGIN ISOLATION LEVEL READ COMMITTED`

// create makes the tables and fills them in one transaction, which may take any time.
func (db *serverDB) create(ctx context.Context, fill func(Tx) error) error {
	err := db.session(ctx, 0, beginWrite, func(tx *serverTx) error {
		if err := cmp.Or(tx.requireDurable(), tx.Flush()); err != nil {
			return err
		}
		if _, err := tx.conn.PgConn().Exec(ctx, postgres.Schema+serverSchema).ReadAll(); err != nil {
			return db.explain(ctx, err)
		}
		return fill(tx)
	})
	db.metaOID.Store(0) // it may be that of another store, in a later schema of the search_path
	switch sqlState(err) {
	case duplicateTable:
		return db.taken()
	case noSchema:
		return fmt.Errorf("%s has no schema that this user may create tables in; make the one that search_path names",
			db.name)
	}
	return err
}

func (db *serverDB) taken() error {
	return fmt.Errorf("%s has tables of a store already, and they are never replaced; "+
		"choose an empty database, or an empty schema with search_path=SCHEMA in the URL's query", db.name)
}

// sqlState returns the code of the server's error, or "".
func sqlState(err error) string {
	if failure, ok := errors.AsType[*pgconn.PgError](err); ok {
		return failure.Code
	}
	return ""
}

// explain says what kind of failure an error of pgx is.
func (db *serverDB) explain(ctx context.Context, err error) error {
	if ctx.Err() == context.Canceled {
		return ctx.Err()
	}
	switch class := (sqlState(err) + "  ")[:2]; class {
	case "22", "23", "40", "54": // a bad value, a taken key, a deadlock, a value too large
		return fmt.Errorf("%w: %w", ErrRejected, err)
	case "  ", "08", "25", "53", "55", "57": // no answer, a lost session, a standby, a full server, a timeout, a shutdown
		return postgres.Unreachable(db.name, err)
	}
	return fmt.Errorf("cannot use the store %s: %w", db.name, err)
}
