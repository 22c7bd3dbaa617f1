package auditing

import (
	"fmt"

	"github.com/urfave/cli/v2"

	"github.com/odexaevidence/odexa-evidence/internal/cli/frame"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/files"
	"github.com/odexaevidence/odexa-evidence/trust"
)

func TrustCommand() *cli.Command {
	return frame.Group("trust", "keep the trust file that bundles are verified against",
		trustAddCommand(), trustFetchCommand(), trustPinCommand(), trustTSACommand(), trustRevokeCommand(), trustListCommand())
}

func editTrust(c *frame.Call, change func(*trust.Editor) error) error {
	return trust.EditContext(c.Ctx(), c.TrustPath(), change)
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
	err := editTrust(c, func(editor *trust.Editor) (err error) {
		for i, document := range documents {
			changed[i], err = editor.AddAuthority(document)
			if err != nil {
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
			paths := frame.Expand(c.Args().Slice())
			documents := make([][]byte, len(paths))
			for i, path := range paths {
				document, err := files.Read(path, wire.MaxFileBytes)
				if err != nil {
					return err
				}
				documents[i] = document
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
	unvouched, err := trust.Unvouched(expected.String(), documents)
	if err != nil || len(unvouched) == 0 {
		return err
	}
	first := unvouched[0]
	return fmt.Errorf("%s has the digest %s, not %s, so nothing was pinned; re-saving a file changes it, so get it from the origin again",
		paths[first], wire.DigestOf(documents[first]), expected)
}
