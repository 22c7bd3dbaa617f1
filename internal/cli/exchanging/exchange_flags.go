// Package exchanging has the commands that run the exchange.
package exchanging

import (
	"context"
	"crypto"
	"crypto/ecdsa"
	"net/http"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/odexaevidence/odexa-evidence/exchange"
	"github.com/odexaevidence/odexa-evidence/internal/authority"
	"github.com/odexaevidence/odexa-evidence/internal/cli/cmdutil"
	"github.com/odexaevidence/odexa-evidence/keys"
)

// publicKey returns nil without --key.
func publicKey(c *cmdutil.Call) (*ecdsa.PublicKey, error) {
	if !c.IsSet("key") {
		return nil, nil
	}
	return keys.OpenPublic(c.Ctx(), c.String("key"))
}

func credentialFlag(whose string) cli.Flag {
	return cmdutil.PathFlag("credential", whose+" credential `FILE`", "ODEXA_CREDENTIAL")
}

// identity is what --credential, --key and --ca give a client of a service.
type identity struct {
	credential exchange.Credential
	key        crypto.Signer // nil if the command has no --key
	http       *http.Client
}

// keyOpener is [keys.Open], or stands in for it.
type keyOpener func(context.Context, string) (crypto.Signer, error)

func loadIdentity(c *cmdutil.Call) (identity, error) { return loadIdentityWith(c, keys.Open) }

func loadIdentityWith(c *cmdutil.Call, open keyOpener) (identity, error) {
	credential, err := exchange.LoadCredential(c.String("credential"))
	if err != nil {
		return identity{}, err
	}
	id := identity{credential: credential}
	if c.String("key") != "" { // an empty variable names none
		id.key, err = open(c.Ctx(), c.String("key"))
		if err != nil {
			return identity{}, err
		}
	}
	id.http, err = authority.NewClient(c.String("ca"))
	return id, err
}

// positivePeriod reads a flag's duration, and refuses a zero that is given.
func positivePeriod(c *cmdutil.Call, name string) (time.Duration, error) {
	period, err := c.Period(name)
	if err == nil && period == 0 && c.IsSet(name) {
		return 0, c.UsageError("--%s must be longer than zero", name)
	}
	return period, err
}
