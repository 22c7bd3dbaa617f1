package postgres

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"slices"
)

// pgx takes every parameter that it does not know for a setting of the server,
// and reads no variable for it. This file has those that are libpq's own.

// parameter is a connection parameter of libpq 18 that pgx lacks.
type parameter struct {
	variable    string   // the environment variable that replaces it, if any
	implemented bool     // this package acts on it
	harmless    []string // otherwise, the values that ask for nothing more than pgx does
	advice      string
}

const (
	adviceTLS = "use TLS, with sslmode=verify-full"
	adviceCRL = "no revocation list is read, so trust only sound certificates in sslrootcert"
)

var libpqParameters = map[string]parameter{
	"hostaddr":                  {variable: "PGHOSTADDR", implemented: true},
	"fallback_application_name": {implemented: true},
	"keepalives":                {implemented: true},
	"keepalives_idle":           {implemented: true},
	"keepalives_interval":       {implemented: true},
	"keepalives_count":          {implemented: true},
	"ssl_min_protocol_version":  {variable: "PGSSLMINPROTOCOLVERSION", implemented: true},
	"ssl_max_protocol_version":  {variable: "PGSSLMAXPROTOCOLVERSION", implemented: true},

	"gssencmode":          {variable: "PGGSSENCMODE", harmless: []string{"disable", "prefer"}, advice: adviceTLS},
	"gssdelegation":       {variable: "PGGSSDELEGATION", harmless: []string{"0"}},
	"gsslib":              {variable: "PGGSSLIB"},
	"load_balance_hosts":  {variable: "PGLOADBALANCEHOSTS", harmless: []string{"disable"}},
	"replication":         {harmless: []string{"0", "false", "no", "off"}},
	"requirepeer":         {variable: "PGREQUIREPEER"},
	"requiressl":          {variable: "PGREQUIRESSL", harmless: []string{"0"}, advice: adviceTLS},
	"sslcompression":      {variable: "PGSSLCOMPRESSION", harmless: []string{"0"}},
	"sslcrl":              {variable: "PGSSLCRL", advice: adviceCRL},
	"sslcrldir":           {variable: "PGSSLCRLDIR", advice: adviceCRL},
	"sslkeylogfile":       {},
	"tcp_user_timeout":    {harmless: []string{"0"}, advice: "keepalives_idle also finds a dead connection"},
	"oauth_client_id":     {},
	"oauth_client_secret": {},
	"oauth_issuer":        {},
	"oauth_scope":         {},
	"scram_client_key":    {},
	"scram_server_key":    {},
}

// takeLibpqParameters removes libpq's parameters from settings and returns them,
// with the environment's value for each that is absent. An empty value asks for nothing.
func takeLibpqParameters(settings map[string]string) (map[string]string, error) {
	taken := map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(libpqParameters)) {
		p := libpqParameters[name]
		source := name
		value, given := settings[name]
		delete(settings, name)
		if !given {
			value = os.Getenv(p.variable)
			source = fmt.Sprintf("%s, from $%s,", name, p.variable)
		}
		if value != "" && !p.implemented && !slices.Contains(p.harmless, value) {
			return nil, p.refusal(source)
		}
		if given || value != "" {
			taken[name] = value
		}
	}
	return taken, nil
}

// refusal leaves out the value, which may be a secret.
func (p parameter) refusal(source string) error {
	allowed := ""
	if len(p.harmless) > 0 {
		allowed = " unless it is " + p.harmless[0]
	}
	return fmt.Errorf("the parameter %s is not supported%s; %s", source, allowed, cmp.Or(p.advice, "leave it out"))
}
