package auditing

import (
	"errors"
	"io/fs"
	"maps"
	"net/http"
	"slices"

	"github.com/urfave/cli/v2"

	"github.com/odexaevidence/odexa-evidence/internal/authority"
	"github.com/odexaevidence/odexa-evidence/internal/cli/cmdutil"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/rules"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/trustfile"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

func trustFetchCommand() *cli.Command {
	return changeCommand(cmdutil.Command{
		Name:     "fetch",
		Usage:    "pin an origin's current authority, and the revisions missed, over HTTPS",
		Operands: "[ORIGIN]",
		About: "Without ORIGIN, every pinned origin is refreshed. A rollback or a fork is\n" +
			"refused, and leaves the trust file as it was. A revision that withdraws a key can\n" +
			"make evidence fall; `trust add --undo DIGEST` takes one back.",
		Examples: []string{"trust fetch https://news.example"},
		Flags:    []cli.Flag{cmdutil.CAFlag()},
	}, trustFetch)
}

func trustFetch(c *trustChange) error {
	var pinned map[wire.Origin]rules.OriginAnchors
	file, err := trustfile.Load(c.TrustPath())
	isFirstOrigin := errors.Is(err, fs.ErrNotExist) && c.Args().Present()
	if err == nil {
		pinned = file.Anchors().Origins
	} else if !isFirstOrigin {
		return err
	}
	origins := slices.Sorted(maps.Keys(pinned))
	if c.Args().Present() {
		origin, err := c.OriginOf(c.Args().First(), origins...)
		if err != nil {
			return err
		}
		origins = []wire.Origin{origin}
	}
	if len(origins) == 0 {
		return c.UsageError("the trust file has no origin to refresh; name one")
	}
	client, err := authority.NewClient(c.String("ca"))
	if err != nil {
		return err
	}
	for _, origin := range origins {
		if err := fetchOrigin(c, client, origin, pinned[origin].Revisions); err != nil {
			c.Fail(err)
		}
	}
	return nil
}

func fetchOrigin(c *trustChange, client *http.Client, origin wire.Origin, pinned []*wire.Revision) error {
	revisions, warnings, err := authority.Refresh(c.Ctx(), client, origin, pinned)
	if err != nil {
		return err
	}
	c.WarnLines("warning: ", warnings)
	var names []string
	var documents [][]byte
	for _, revision := range revisions {
		names = append(names, string(origin)+wire.RevisionURLPath(revision.Body.Revision))
		documents = append(documents, revision.Bytes)
	}
	return pinRevisions(c, names, documents)
}
