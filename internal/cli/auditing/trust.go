package auditing

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/urfave/cli/v2"

	"github.com/odexaevidence/odexa-evidence/internal/cli/frame"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/files"
	"github.com/odexaevidence/odexa-evidence/internal/keyfile"
	"github.com/odexaevidence/odexa-evidence/trust"
)

func TrustCommand() *cli.Command {
	return frame.Group("trust", "keep the trust file that bundles are verified against",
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
func pinRevisions(c *frame.Call, names []string, documents [][]byte) error {
	changed := make([]bool, len(documents))
	err := trust.Edit(c.TrustPath(), func(editor *trust.Editor) (err error) {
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
		c.Resultf(line, "%s revision %d of %s, issued %s, %s", changeWord(line.Changed, "pinned"), line.Revision, line.Origin, line.IssuedAt, line.Digest)
	}
	return nil
}

func trustAddCommand() *cli.Command {
	return frame.Command{
		Name:     "add",
		Usage:    "pin authority revisions from files, creating the trust file",
		Operands: "FILE...",
		About:    "Each FILE must be the exact bytes that the origin serves. Get it from the origin,\nnever from the bundle that you mean to verify.",
		Examples: []string{"trust add odexa-service.json"},
		Flags:    []cli.Flag{frame.TrustFlag(), frame.TextFlag("digest", "refuse the files unless this `DIGEST`, learnt another way, vouches for them")},
		Run: func(c *frame.Call) error {
			paths := c.Args().Slice()
			documents := make([][]byte, len(paths))
			for i, path := range paths {
				var err error
				if documents[i], err = files.Read(path, wire.MaxFileBytes); err != nil {
					return err
				}
			}
			if c.IsSet("digest") {
				if err := checkVouched(c, paths, documents); err != nil {
					return err
				}
			}
			return pinRevisions(c, paths, documents)
		},
	}.Build()
}

// checkVouched requires each document to have --digest, or to precede one that does.
func checkVouched(c *frame.Call, paths []string, documents [][]byte) error {
	expected, err := frame.ValueOf[wire.Digest](c, "digest")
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
	return frame.Command{
		Name:     "pin",
		Usage:    "pin a party's public key, so that it does not rest on the service's word",
		Operands: "ORIGIN PARTY KEY",
		About:    "KEY is a PEM or JWK file that the party itself gave you. Pin each of its keys:\na bundle that lists any other for the party is refused.",
		Examples: []string{"trust pin https://news.example agent agent.jwk"},
		Flags:    []cli.Flag{frame.TrustFlag(), frame.SwitchFlag("require", "from now on, refuse this origin's bundles unless every party is pinned")},
		Run:      trustPin,
	}.Build()
}

func trustPin(c *frame.Call) error {
	origin, err := c.OriginOf(c.Args().Get(0))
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
	err = trust.Edit(c.TrustPath(), func(editor *trust.Editor) (err error) {
		if line.Changed, err = editor.PinParty(string(origin), line.PartyID, public); err == nil && c.Bool("require") {
			_, err = editor.RequirePinnedParties(string(origin))
		}
		return err
	})
	if err == nil {
		c.Resultf(line, "%s key %s for party %q of %s", changeWord(line.Changed, "pinned"), line.Thumbprint, line.PartyID, origin)
	}
	return err
}

func trustRevokeCommand() *cli.Command {
	return frame.Command{
		Name:     "revoke",
		Usage:    "refuse everything that a key has signed, whatever its date",
		Operands: "KEY",
		About:    "KEY is a key file, or a thumbprint as `trust list` shows it. Put -- before a\nthumbprint that begins with a dash.",
		Examples: []string{"trust revoke stolen.jwk"},
		Flags:    []cli.Flag{frame.TrustFlag()},
		Run:      trustRevoke,
	}.Build()
}

func trustRevoke(c *frame.Call) error {
	// A revocation written to a mistyped path would leave the key trusted.
	if _, err := c.Roots(); err != nil {
		return err
	}
	var line struct {
		Thumbprint wire.Bytes32 `json:"thumbprint"`
		Changed    bool         `json:"changed"`
	}
	key, err := keyfile.Public(c.Args().First())
	if errors.Is(err, fs.ErrNotExist) {
		if line.Thumbprint, err = wire.Parse[wire.Bytes32](c.Args().First()); err != nil {
			return c.UsageError("%q is neither a key file nor a thumbprint of 43 base64url characters", c.Args().First())
		}
	} else if line.Thumbprint = key.Thumbprint(); err != nil {
		return err
	}
	err = trust.Edit(c.TrustPath(), func(editor *trust.Editor) (err error) {
		line.Changed, err = editor.Revoke(line.Thumbprint.String())
		return err
	})
	if err == nil {
		c.Resultf(line, "%s key %s", changeWord(line.Changed, "revoked"), line.Thumbprint)
	}
	return err
}
