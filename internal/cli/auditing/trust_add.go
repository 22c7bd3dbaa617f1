package auditing

import (
	"fmt"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/odexaevidence/odexa-evidence/internal/cli/cmdutil"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/files"
	"github.com/odexaevidence/odexa-evidence/trust"
)

func trustAddCommand() *cli.Command {
	return changeCommand(cmdutil.Command{
		Name:     "add",
		Usage:    "pin authority revisions from files, creating the trust file",
		Operands: "FILE...",
		About: "Each FILE must be the exact bytes that the origin serves. Get it from the origin,\n" +
			"never from the bundle that you mean to verify. A revision that withdraws a key can\n" +
			"make evidence fall. With --undo, FILE may be a digest as `trust list` shows it.",
		Examples: []string{
			"trust add odexa-service.json", "trust add odexa-service.json --dry-run --archive evidence.db",
		},
		Flags: []cli.Flag{
			cmdutil.TextFlag("digest", "refuse the files unless this `DIGEST`, learnt another way, vouches for them"),
			cmdutil.SwitchFlag("undo", "unpin these revisions, whether they were added or fetched"),
		},
	}, trustAdd)
}

func trustAdd(c *trustChange) error {
	paths := cmdutil.Expand(c.Args().Slice())
	if c.Bool("undo") {
		return unpinRevisions(c, paths)
	}
	documents := make([][]byte, len(paths))
	for i, path := range paths {
		document, err := files.Read(path, wire.MaxFileBytes)
		if err != nil {
			return err
		}
		documents[i] = document
	}
	if c.IsSet("digest") {
		if err := checkVouched(c.Call, paths, documents); err != nil {
			return err
		}
	}
	return pinRevisions(c, paths, documents)
}

// pinnedRevision is one line of `trust add` and `trust fetch`.
type pinnedRevision struct {
	Origin   wire.Origin `json:"origin"`
	Revision wire.Int    `json:"revision"`
	Digest   string      `json:"digest"`
	IssuedAt wire.Time   `json:"issued_at"`
	effect
}

func (r pinnedRevision) print(c *trustChange, verb string) {
	c.Resultf(r, "%s revision %d of %s, issued %s, %s", r.word(verb), r.Revision, r.Origin, r.IssuedAt, r.Digest)
}

// pinRevisions pins all the documents or none. names are for messages.
func pinRevisions(c *trustChange, names []string, documents [][]byte) error {
	changed := make([]bool, len(documents))
	err := c.edit(func(editor *trust.Editor) (err error) {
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
	var added []string
	for i, document := range documents {
		revision, err := wire.ParseDoc[wire.Authority](document)
		if err != nil {
			return err
		}
		body, digest := revision.Body, revision.Digest.String()
		pinnedRevision{body.Origin, body.Revision, digest, body.IssuedAt, c.effectOf(changed[i])}.print(c, "pin")
		if changed[i] {
			added = append(added, digest)
		}
	}
	if len(added) > 0 {
		c.undoWith(append([]string{"add", "--undo"}, added...)...)
	}
	return nil
}

// unpinRevisions unpins all that the operands name, or none.
func unpinRevisions(c *trustChange, operands []string) error {
	if c.IsSet("digest") {
		return c.UsageError("with --undo, give the digest in place of FILE")
	}
	digests := make([]string, len(operands))
	for i, operand := range operands {
		digest, err := revisionDigest(operand)
		if err != nil {
			return err
		}
		digests[i] = digest.String()
	}
	var lines []pinnedRevision
	err := c.edit(func(editor *trust.Editor) error {
		pinned := revisionsByDigest(editor.Roots())
		for i, digest := range digests {
			line, found := pinned[digest]
			if !found {
				return fmt.Errorf("%s does not pin %s, so nothing was unpinned; "+
					"`trust list` shows the revisions that it does",
					c.TrustPath(), operands[i])
			}
			changed, err := editor.RemoveAuthority(digest)
			if err != nil {
				return err
			}
			line.effect = c.effectOf(changed)
			lines = append(lines, line)
		}
		return nil
	})
	if err != nil {
		return err
	}
	for _, line := range lines {
		line.print(c, "unpin")
	}
	again := []string{"add", "--"}
	for i, operand := range operands {
		if strings.EqualFold(operand, digests[i]) { // a digest cannot be pinned
			operand = "FILE"
		}
		again = append(again, operand)
	}
	c.undoWith(again...)
	return nil
}

// revisionDigest reads a digest, or the name of an authority document.
func revisionDigest(operand string) (wire.Digest, error) {
	if digest, err := wire.Parse[wire.Digest](strings.ToLower(operand)); err == nil {
		return digest, nil
	}
	document, err := files.Read(operand, wire.MaxFileBytes)
	return wire.DigestOf(document), err
}

func revisionsByDigest(roots *trust.Roots) map[string]pinnedRevision {
	pinned := map[string]pinnedRevision{}
	for _, origin := range roots.List().Origins {
		for _, revision := range origin.Authority {
			pinned[revision.Digest] = pinnedRevision{
				Origin: wire.Origin(origin.Origin), Revision: wire.Int(revision.Revision),
				Digest: revision.Digest, IssuedAt: wire.TimeOf(revision.IssuedAt),
			}
		}
	}
	return pinned
}

// checkVouched requires each document to have --digest, or to precede one that does.
func checkVouched(c *cmdutil.Call, paths []string, documents [][]byte) error {
	expected, err := cmdutil.ValueOf[wire.Digest](c, "digest")
	if err != nil {
		return err
	}
	unvouched, err := trust.Unvouched(expected.String(), documents)
	if err != nil || len(unvouched) == 0 {
		return err
	}
	first := unvouched[0]
	return fmt.Errorf("%s has the digest %s, not %s, so nothing was pinned; "+
		"re-saving a file changes it, so get it from the origin again",
		paths[first], wire.DigestOf(documents[first]), expected)
}
