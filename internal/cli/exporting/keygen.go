package exporting

import (
	"errors"
	"fmt"
	"io/fs"

	"github.com/urfave/cli/v2"

	"github.com/odexaevidence/odexa-evidence/internal/cli/cmdutil"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/keyfile"
)

func KeygenCommand() *cli.Command {
	return cmdutil.Command{
		Name:  "keygen",
		Usage: "make a P-256 signing key, and print its public JWK",
		About: "The key is written as PKCS#8, readable by its owner only. A file is never replaced.\n" +
			"On Windows the key gets its folder's access list instead, so choose a private folder.",
		Examples: []string{"keygen --out service.pem > service.jwk"},
		Flags:    []cli.Flag{cmdutil.PathFlag("out", "the new `KEY` file")},
		Required: []string{"out"},
		Run: func(c *cmdutil.Call) error {
			key, err := keyfile.Generate(c.String("out"))
			if errors.Is(err, fs.ErrExist) {
				return fmt.Errorf("%w, and a key is never replaced; choose another name", err)
			}
			if err != nil {
				return err
			}
			public, err := wire.JWKOf(&key.PublicKey)
			if err == nil {
				c.Resultf(public, "%s", wire.Encode(public))
			}
			return err
		},
	}.Build()
}
