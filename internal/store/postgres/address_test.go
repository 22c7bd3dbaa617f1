package postgres

import (
	"crypto/tls"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// These tests make no connection.

func isolate(t *testing.T) {
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "PG") {
			t.Setenv(name, "")
			os.Unsetenv(name)
		}
	}
	t.Setenv("HOME", t.TempDir())
	t.Setenv("APPDATA", t.TempDir())
}

func wantRefusal(t *testing.T, query, want string) {
	t.Helper()
	_, _, err := configOf("postgres://u@db.example/db?" + query)
	if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
		t.Errorf("%s: got %v, want %q", query, err, want)
	}
}

func TestAParameterThatCannotBeHonouredIsRefusedByName(t *testing.T) {
	isolate(t)
	for _, query := range []string{
		"gssencmode=require", "requiressl=1", "requirepeer=postgres", "sslcrl=list.pem", "sslcrldir=lists", "sslcompression=1",
		"replication=database", "tcp_user_timeout=9", "load_balance_hosts=random", "oauth_client_secret=hunter2",
		"scram_client_key=hunter2", "keepalives_idle=30s", "hostaddr=db.example", "hostaddr=127.0.0.1,127.0.0.2",
		"ssl_min_protocol_version=1.3", "ssl_min_protocol_version=TLSv1.3&ssl_max_protocol_version=TLSv1.2", "sslmode=verify-ca",
	} {
		name, _, _ := strings.Cut(query, "=")
		wantRefusal(t, query, name)
	}
}

func TestASecurityVariableIsNotPassedOver(t *testing.T) {
	for variable, value := range map[string]string{
		"PGSSLCRL": "list.pem", "PGSSLCRLDIR": "lists", "PGGSSENCMODE": "require", "PGREQUIRESSL": "1", "PGREQUIREPEER": "postgres",
	} {
		t.Run(variable, func(t *testing.T) {
			isolate(t)
			t.Setenv(variable, value)
			wantRefusal(t, "", "$"+variable)
		})
	}
}

func TestTheDefaultRevocationListIsNotPassedOver(t *testing.T) {
	isolate(t)
	path, _ := defaultCRL()
	if err := os.Mkdir(filepath.Dir(path), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	wantRefusal(t, "sslrootcert=system", "root.crl")
	for _, query := range []string{"sslrootcert=system&sslcrl=", "sslmode=require"} {
		if _, _, err := configOf("postgres://u@db.example/db?" + query); err != nil {
			t.Errorf("%s: %v", query, err)
		}
	}
}

func TestHostaddrChoosesTheAddressAndHostTheCertificate(t *testing.T) {
	isolate(t)
	t.Setenv("PGHOSTADDR", "127.0.0.9")
	t.Setenv("PGSSLMINPROTOCOLVERSION", "TLSv1.3")
	for address, want := range map[string]string{
		"postgres://a.example?sslmode=verify-full":                    "127.0.0.9=a.example ",
		"postgres://a.example,b.example?hostaddr=127.0.0.1,::1":       "127.0.0.1=a.example 127.0.0.1 ::1=b.example ::1 ",
		"postgres://a,a?hostaddr=127.0.0.1,127.0.0.2&sslmode=require": "127.0.0.1=a 127.0.0.2=a ",
		"postgres://?host=/run/postgresql&sslmode=verify-full":        "127.0.0.9=127.0.0.9 ",
		"postgres://a.example?hostaddr=&sslmode=disable":              "a.example ",
	} {
		config, _, err := configOf(address)
		if err != nil {
			t.Errorf("%s: %v", address, err)
			continue
		}
		var got strings.Builder
		for _, attempt := range attempts(config) {
			got.WriteString(attempt.Host)
			if attempt.TLSConfig != nil && attempt.TLSConfig.MinVersion == tls.VersionTLS13 {
				fmt.Fprint(&got, "=", attempt.TLSConfig.ServerName)
			}
			got.WriteString(" ")
		}
		if got.String() != want {
			t.Errorf("%s: got %q, want %q", address, &got, want)
		}
	}
}

func TestKeepalivesReachTheDialer(t *testing.T) {
	dialer, err := dialerOf(map[string]string{"keepalives_idle": "30", "keepalives_interval": "5", "keepalives_count": "0"})
	want := net.KeepAliveConfig{Enable: true, Idle: 30 * time.Second, Interval: 5 * time.Second, Count: -1}
	if err != nil || dialer.KeepAliveConfig != want {
		t.Errorf("got %+v, %v", dialer, err)
	}
	dialer, err = dialerOf(map[string]string{"keepalives": "0", "keepalives_idle": "30"})
	if err != nil || dialer.KeepAliveConfig.Enable || dialer.KeepAlive >= 0 {
		t.Errorf("got %+v, %v", dialer, err)
	}
}

func TestAPasswordFromTheEnvironmentMayEndInANewline(t *testing.T) {
	isolate(t)
	t.Setenv("PGPASSWORD", "hunter2 \r\n")
	for user, want := range map[string]string{"u": "hunter2 ", "u:typed%0A": "typed\n"} {
		config, _, err := configOf("postgres://" + user + "@db.example/db")
		if err != nil {
			t.Fatal(err)
		}
		if config.Password != want {
			t.Errorf("%s has the password %q, want %q", user, config.Password, want)
		}
	}
}
