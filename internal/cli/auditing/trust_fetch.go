package auditing

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/http"
	"slices"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/odexaevidence/odexa-evidence/internal/authority"
	"github.com/odexaevidence/odexa-evidence/internal/cli/cmdutil"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/rules"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/trustfile"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

const fetchTimeLimit = 5 * time.Minute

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
		if err := fetchOrigin(c, client, origin, rules.NewChain(pinned[origin].Revisions)); err != nil {
			c.Fail(err)
		}
	}
	return nil
}

func fetchOrigin(c *trustChange, client *http.Client, origin wire.Origin, known *rules.Chain) error {
	ctx, cancel := context.WithTimeout(c.Ctx(), fetchTimeLimit)
	defer cancel()
	revisions, gap, err := authority.History(ctx, client, origin, known)
	if errors.Is(err, authority.ErrRollback) || errors.Is(err, authority.ErrFork) {
		return wire.WithHint("the trust file is unchanged; ask the origin why it serves another history. "+
			"If you pinned a file by hand, note that re-saving it changes its digest",
			wire.Faultf(wire.UntrustedAuthority, "%s: %v", origin, err))
	}
	if err != nil {
		return fmt.Errorf("cannot fetch the authority of %s, so nothing was pinned for it: %w", origin, err)
	}
	if gap != nil {
		c.Warn("warning: older revisions of %s could not be fetched, so a bundle that cites one may not verify: %v",
			origin, gap)
	}
	if current := revisions[len(revisions)-1].Body; current.ExpiresAt.Std().Before(time.Now()) {
		c.Warn("warning: the current authority of %s expired at %s, so it covers nothing signed since",
			origin, current.ExpiresAt)
	}
	var names []string
	var documents [][]byte
	for _, revision := range revisions {
		names = append(names, string(origin)+wire.RevisionURLPath(revision.Body.Revision))
		documents = append(documents, revision.Bytes)
	}
	return pinRevisions(c, names, documents)
}
