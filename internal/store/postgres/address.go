package postgres

import (
	"errors"
	"fmt"
	"net"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

// IsURL reports whether a store's name is a PostgreSQL URL.
func IsURL(name string) bool {
	return strings.HasPrefix(name, "postgres://") || strings.HasPrefix(name, "postgresql://")
}

var errBadURL = errors.New("the store's URL cannot be read, and is not shown since it may hold a password; " +
	"write postgres://USER@HOST:PORT/DATABASE, percent-encode any of @ / ? # % and space in a value, or give the password in $PGPASSWORD")

// configOf reads a URL, and fills in what it leaves out from the PG* variables
// and the password file.
func configOf(address string) (*pgx.ConnConfig, error) {
	// A bare / or ? in a password ends the host early, and the rest of the password
	// would be taken for a database's name, and printed. After a bare @ it would be the host's.
	_, rest, _ := strings.Cut(address, "://")
	hostEnd := strings.IndexAny(rest, "/?")
	if strings.Contains(rest, "#") || strings.Count(rest, "@") > 1 || hostEnd >= 0 && strings.Contains(rest[hostEnd:], "@") {
		return nil, errBadURL
	}
	config, err := pgx.ParseConfig(address)
	if err != nil {
		return nil, explainConfig(address, err)
	}
	if config.ConnectTimeout == 0 {
		config.ConnectTimeout = 30 * time.Second
	}
	// Text would otherwise arrive in the database's own encoding.
	config.RuntimeParams["client_encoding"] = "UTF8"
	return config, nil
}

// explainConfig keeps the URL out of the message, since pgx hides a password
// only where it can recognise one.
func explainConfig(address string, err error) error {
	failure, ok := errors.AsType[*pgconn.ParseConfigError](err)
	if !ok || !isWellFormed(address) {
		return errBadURL
	}
	failure.ConnString = "postgres://…"
	return fmt.Errorf("cannot open the store: %w", failure)
}

func isWellFormed(address string) bool {
	parsed, err := url.Parse(address)
	if err != nil {
		return false
	}
	_, err = url.ParseQuery(parsed.RawQuery)
	return err == nil
}

// nameOf says which database is read, whichever setting chose it. It holds no password.
func nameOf(config *pgx.ConnConfig) string {
	server := net.JoinHostPort(config.Host, strconv.Itoa(int(config.Port)))
	return "postgres://" + config.User + "@" + server + "/" + config.Database
}
