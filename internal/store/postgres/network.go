package postgres

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

// attempts lists the ways to connect, in order: one for each host, or two if TLS is optional.
func attempts(config *pgx.ConnConfig) []*pgconn.FallbackConfig {
	first := &pgconn.FallbackConfig{Host: config.Host, Port: config.Port, TLSConfig: config.TLSConfig}
	return append([]*pgconn.FallbackConfig{first}, config.Fallbacks...)
}

func isSocket(attempt *pgconn.FallbackConfig) bool {
	network, _ := pgconn.NetworkAddress(attempt.Host, attempt.Port)
	return network == "unix"
}

// withHost returns a URL whose host is replaced, since its last parameter counts.
func withHost(address, host string) string {
	address = strings.TrimRight(address, "?&")
	separator := "?"
	if strings.Contains(address, "?") {
		separator = "&"
	}
	return address + separator + "host=" + url.QueryEscape(host)
}

// setHostAddresses connects to the addresses of hostaddr. The hosts' names have
// by then chosen the password, and the name that a certificate must have.
func setHostAddresses(config *pgx.ConnConfig, hostaddr string) error {
	if hostaddr == "" {
		return nil
	}
	all := attempts(config)
	perHost := 1
	if len(all) > 1 && (all[0].TLSConfig == nil) != (all[1].TLSConfig == nil) {
		perHost = 2
	}
	addresses := strings.Split(hostaddr, ",")
	isBad := func(address string) bool {
		_, err := netip.ParseAddr(address)
		return err != nil
	}
	if len(addresses)*perHost != len(all) || slices.ContainsFunc(addresses, isBad) {
		return errors.New("hostaddr, or $PGHOSTADDR, must have one IP address for each host")
	}
	for i, attempt := range all {
		attempt.Host = addresses[i/perHost]
	}
	config.Host = addresses[0]
	return nil
}

// dialerOf reads the keepalive parameters.
func dialerOf(parameters map[string]string) (*net.Dialer, error) {
	const off = -1 // for a time or a count, this leaves the system's own, as 0 does in libpq
	numbers := map[string]int{}
	for _, name := range []string{"keepalives", "keepalives_idle", "keepalives_interval", "keepalives_count"} {
		if parameters[name] == "" {
			continue
		}
		number, err := strconv.ParseInt(strings.TrimSpace(parameters[name]), 10, 32)
		if err != nil {
			return nil, fmt.Errorf("%s must be a whole number", name)
		}
		numbers[name] = int(number)
		if number <= 0 {
			numbers[name] = off
		}
	}
	if numbers["keepalives"] == off {
		return &net.Dialer{KeepAlive: off}, nil
	}
	return &net.Dialer{KeepAliveConfig: net.KeepAliveConfig{
		Enable:   true,
		Idle:     time.Duration(numbers["keepalives_idle"]) * time.Second,
		Interval: time.Duration(numbers["keepalives_interval"]) * time.Second,
		Count:    numbers["keepalives_count"],
	}}, nil
}

var tlsVersions = map[string]uint16{
	"":        0,
	"tlsv1":   tls.VersionTLS10,
	"tlsv1.1": tls.VersionTLS11,
	"tlsv1.2": tls.VersionTLS12,
	"tlsv1.3": tls.VersionTLS13,
}

func tlsVersion(parameters map[string]string, name string) (uint16, error) {
	version, known := tlsVersions[strings.ToLower(parameters[name])]
	if !known {
		return 0, fmt.Errorf("%s must be TLSv1, TLSv1.1, TLSv1.2 or TLSv1.3", name)
	}
	return version, nil
}

// setTLS applies the limits on the version, and refuses where pgx would check less than libpq.
func setTLS(config *pgx.ConnConfig, parameters map[string]string) error {
	oldest, err := tlsVersion(parameters, "ssl_min_protocol_version")
	if err != nil {
		return err
	}
	newest, err := tlsVersion(parameters, "ssl_max_protocol_version")
	if err != nil {
		return err
	}
	if newest != 0 && newest < oldest {
		return errors.New("ssl_min_protocol_version is above ssl_max_protocol_version")
	}
	_, waivesCRL := parameters["sslcrl"]
	for _, attempt := range attempts(config) {
		settings := attempt.TLSConfig
		if settings == nil {
			continue
		}
		settings.MinVersion, settings.MaxVersion = oldest, newest
		// pgx would take any public authority's certificate, for any name.
		if settings.VerifyPeerCertificate != nil && settings.RootCAs == nil {
			return errors.New("sslmode=verify-ca needs sslrootcert; for a public authority, use sslmode=verify-full")
		}
		if path, exists := defaultCRL(); exists && settings.RootCAs != nil && !waivesCRL {
			return fmt.Errorf("psql would read %s, but %s; add an empty sslcrl= to the URL's query to go on",
				path, adviceCRL)
		}
	}
	return nil
}

// defaultCRL finds the revocation list that libpq reads unasked.
func defaultCRL() (path string, exists bool) {
	path = filepath.Join(os.Getenv("HOME"), ".postgresql", "root.crl")
	if runtime.GOOS == "windows" {
		path = filepath.Join(os.Getenv("APPDATA"), "postgresql", "root.crl")
	}
	_, err := os.Stat(path)
	return path, err == nil
}
