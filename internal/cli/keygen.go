package cli

import (
	"errors"
	"fmt"
	"io/fs"

	"github.com/urfave/cli/v2"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/keyfile"
)

func keygenCommand() *cli.Command {
	return command{
		name:     "keygen",
		usage:    "make a P-256 signing key, and print its public JWK",
		about:    "The key is written as PKCS#8, readable by its owner only. A file is never replaced.",
		examples: []string{"keygen --out service.pem > service.jwk"},
		flags:    []cli.Flag{textFlag("out", "the new `KEY` file")},
		required: []string{"out"},
		run: func(c *call) error {
			key, err := keyfile.Generate(c.String("out"))
			if errors.Is(err, fs.ErrExist) {
				return fmt.Errorf("%w, and a key is never replaced; choose another name", err)
			}
			if err != nil {
				return err
			}
			public, err := wire.JWKOf(&key.PublicKey)
			if err == nil {
				c.resultf(public, "%s", wire.Encode(public))
			}
			return err
		},
	}.build()
}
