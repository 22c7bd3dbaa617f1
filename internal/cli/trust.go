package cli

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/urfave/cli/v2"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/files"
	"github.com/odexaevidence/odexa-evidence/internal/keyfile"
	"github.com/odexaevidence/odexa-evidence/trust"
)

func trustCommand() *cli.Command {
	return group("trust", "keep the trust file that bundles are verified against",
		trustAddCommand(), trustFetchCommand(), trustPinCommand(), trustRevokeCommand(), trustListCommand())
}

func changeWord(changed bool, did string) string {
	if changed {
		return did
	}
	return "already " + did
}

// pinnedRevision is one line of `trust add` and `trust fetch`.
type pinnedRevision struct {
	Origin   wire.Origin `json:"origin"`
	Revision wire.Int    `json:"revision"`
	Digest   wire.Digest `json:"digest"`
	IssuedAt wire.Time   `json:"issued_at"`
	Changed  bool        `json:"changed"`
}

// pinRevisions pins all the documents or none. names are for messages.
func (c *call) pinRevisions(names []string, documents [][]byte) error {
	changed := make([]bool, len(documents))
	err := trust.Edit(c.trustPath(), func(editor *trust.Editor) (err error) {
		for i, document := range documents {
			if changed[i], err = editor.AddAuthority(document); err != nil {
				return fmt.Errorf("%s was not pinned: %w", names[i], err)
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	for i, document := range documents {
		revision, err := wire.ParseDoc[wire.Authority](document)
		if err != nil {
			return err
		}
		line := pinnedRevision{revision.Body.Origin, revision.Body.Revision, revision.Digest, revision.Body.IssuedAt, changed[i]}
		c.resultf(line, "%s revision %d of %s, issued %s, %s", changeWord(line.Changed, "pinned"), line.Revision, line.Origin, line.IssuedAt, line.Digest)
	}
	return nil
}

func trustAddCommand() *cli.Command {
	return command{
		name:     "add",
		usage:    "pin authority revisions from files, creating the trust file",
		operands: "FILE...",
		about:    "Each FILE must be the exact bytes that the origin serves. Get it from the origin,\nnever from the bundle that you mean to verify.",
		examples: []string{"trust add odexa-service.json"},
		flags:    []cli.Flag{trustFlag(), textFlag("digest", "refuse the files unless this `DIGEST`, learnt another way, vouches for them")},
		run: func(c *call) error {
			paths := c.Args().Slice()
			documents := make([][]byte, len(paths))
			for i, path := range paths {
				var err error
				if documents[i], err = files.Read(path, wire.MaxFileBytes); err != nil {
					return err
				}
			}
			if c.IsSet("digest") {
				if err := c.checkVouched(paths, documents); err != nil {
					return err
				}
			}
			return c.pinRevisions(paths, documents)
		},
	}.build()
}

// checkVouched requires each document to have --digest, or to precede one that does.
func (c *call) checkVouched(paths []string, documents [][]byte) error {
	expected, err := valueOf[wire.Digest](c, "digest")
	if err != nil {
		return err
	}
	unvouched := map[wire.Digest][]byte{}
	for _, document := range documents {
		unvouched[wire.DigestOf(document)] = document
	}
	for next := &expected; next != nil && unvouched[*next] != nil; {
		authority, err := wire.Decode[wire.Authority](unvouched[*next])
		delete(unvouched, *next)
		if err == nil {
			next = authority.PreviousDigest
		}
	}
	if i := slices.IndexFunc(documents, func(d []byte) bool { _, ok := unvouched[wire.DigestOf(d)]; return ok }); i >= 0 {
		return fmt.Errorf("%s has the digest %s, not %s, so nothing was pinned; re-saving a file changes it, so get it from the origin again",
			paths[i], wire.DigestOf(documents[i]), expected)
	}
	return nil
}

func trustPinCommand() *cli.Command {
	return command{
		name:     "pin",
		usage:    "pin a party's public key, so that it does not rest on the service's word",
		operands: "ORIGIN PARTY KEY",
		about:    "KEY is a PEM or JWK file that the party itself gave you. Pin each of its keys:\na bundle that lists any other for the party is refused.",
		examples: []string{"trust pin https://news.example agent agent.jwk"},
		flags:    []cli.Flag{trustFlag(), switchFlag("require", "from now on, refuse this origin's bundles unless every party is pinned")},
		run:      trustPin,
	}.build()
}

func trustPin(c *call) error {
	origin, err := c.originOf(c.Args().Get(0))
	if err != nil {
		return err
	}
	key, err := keyfile.Public(c.Args().Get(2))
	if err != nil {
		return err
	}
	public, err := key.Point().PublicKey()
	if err != nil {
		return err
	}
	line := struct {
		Origin     wire.Origin  `json:"origin"`
		PartyID    string       `json:"party_id"`
		Thumbprint wire.Bytes32 `json:"thumbprint"`
		Changed    bool         `json:"changed"`
	}{origin, c.Args().Get(1), key.Thumbprint(), false}
	err = trust.Edit(c.trustPath(), func(editor *trust.Editor) (err error) {
		if line.Changed, err = editor.PinParty(string(origin), line.PartyID, public); err == nil && c.Bool("require") {
			_, err = editor.RequirePinnedParties(string(origin))
		}
		return err
	})
	if err == nil {
		c.resultf(line, "%s key %s for party %q of %s", changeWord(line.Changed, "pinned"), line.Thumbprint, line.PartyID, origin)
	}
	return err
}

func trustRevokeCommand() *cli.Command {
	return command{
		name:     "revoke",
		usage:    "refuse everything that a key has signed, whatever its date",
		operands: "KEY",
		about:    "KEY is a key file, or a thumbprint as `trust list` shows it. Put -- before a\nthumbprint that begins with a dash.",
		examples: []string{"trust revoke stolen.jwk"},
		flags:    []cli.Flag{trustFlag()},
		run:      trustRevoke,
	}.build()
}

func trustRevoke(c *call) error {
	// A revocation written to a mistyped path would leave the key trusted.
	if _, err := c.roots(); err != nil {
		return err
	}
	var line struct {
		Thumbprint wire.Bytes32 `json:"thumbprint"`
		Changed    bool         `json:"changed"`
	}
	key, err := keyfile.Public(c.Args().First())
	if errors.Is(err, fs.ErrNotExist) {
		if line.Thumbprint, err = wire.Parse[wire.Bytes32](c.Args().First()); err != nil {
			return c.usageError("%q is neither a key file nor a thumbprint of 43 base64url characters", c.Args().First())
		}
	} else if line.Thumbprint = key.Thumbprint(); err != nil {
		return err
	}
	err = trust.Edit(c.trustPath(), func(editor *trust.Editor) (err error) {
		line.Changed, err = editor.Revoke(line.Thumbprint.String())
		return err
	})
	if err == nil {
		c.resultf(line, "%s key %s", changeWord(line.Changed, "revoked"), line.Thumbprint)
	}
	return err
}
