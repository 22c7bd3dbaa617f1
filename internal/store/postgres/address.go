package postgres

import (
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"slices"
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
	"write postgres://USER@HOST:PORT/DATABASE, percent-encode any of @ / ? # % and space in a value, " +
	"or give the password in $PGPASSWORD")

// Address is what a URL says.
type Address struct {
	// Name says which database and schema are meant. It holds no password.
	Name   string
	Config *pgx.ConnConfig
	// Settings are for the server, such as search_path. Config does not send them, since a pooler would refuse them.
	Settings map[string]string
}

// ParseAddress reads a URL as [Open] does. No error holds its password.
func ParseAddress(address string) (Address, error) {
	config, settings, err := configOf(address)
	if err != nil {
		return Address{}, err
	}
	name := nameOf(config)
	if schemas := settings["search_path"]; schemas != "" {
		name += "?search_path=" + schemas
	}
	return Address{name, config, settings}, nil
}

// configOf reads a URL, and fills in what it leaves out from the PG* variables
// and the password file.
func configOf(address string) (*pgx.ConnConfig, serverSettings, error) {
	// A bare / or ? in a password ends the host early, and the rest of the password
	// would be taken for a database's name, and printed. After a bare @ it would be the host's.
	_, rest, _ := strings.Cut(address, "://")
	hostEnd := strings.IndexAny(rest, "/?")
	if strings.Contains(rest, "#") || strings.Count(rest, "@") > 1 || hostEnd >= 0 &&
		strings.Contains(rest[hostEnd:], "@") {
		return nil, nil, errBadURL
	}
	config, parameters, err := parse(address)
	// With no host pgx chooses a socket, and so no TLS whatever sslmode says.
	if err == nil && parameters["hostaddr"] != "" && slices.ContainsFunc(attempts(config), isSocket) {
		config, parameters, err = parse(withHost(address, parameters["hostaddr"]))
	}
	if err != nil {
		return nil, nil, err
	}
	if err := configure(config, parameters); err != nil {
		return nil, nil, fmt.Errorf("cannot open the store: %w", err)
	}
	return config, takeServerSettings(config), nil
}

// parse returns what pgx makes of a URL, and the parameters of libpq's that it leaves.
func parse(address string) (*pgx.ConnConfig, map[string]string, error) {
	config, err := pgx.ParseConfig(address)
	if err != nil {
		return nil, nil, explainConfig(address, err)
	}
	parameters, err := takeLibpqParameters(config.RuntimeParams)
	if err != nil {
		return nil, nil, fmt.Errorf("cannot open the store: %w", err)
	}
	return config, parameters, nil
}

func configure(config *pgx.ConnConfig, parameters map[string]string) error {
	if config.Password == os.Getenv("PGPASSWORD") {
		config.Password = strings.TrimRight(config.Password, "\r\n") // as from a secret's file
	}
	if config.ConnectTimeout == 0 {
		config.ConnectTimeout = 30 * time.Second
	}
	// A named statement would outlive its transaction, and meet a pooler's next client.
	if config.DefaultQueryExecMode == pgx.QueryExecModeCacheStatement {
		config.DefaultQueryExecMode = pgx.QueryExecModeCacheDescribe
	}
	if config.RuntimeParams["application_name"] == "" {
		config.RuntimeParams["application_name"] = parameters["fallback_application_name"]
	}
	dialer, err := dialerOf(parameters)
	if err != nil {
		return err
	}
	config.DialFunc = dialer.DialContext
	if err := setHostAddresses(config, parameters["hostaddr"]); err != nil {
		return err
	}
	return setTLS(config, parameters)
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
