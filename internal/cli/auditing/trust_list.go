package auditing

import (
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/urfave/cli/v2"

	"github.com/odexaevidence/odexa-evidence/internal/cli/frame"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/rules"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/sealed"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

func trustListCommand() *cli.Command {
	return frame.Command{
		Name:     "list",
		Usage:    "show what the trust file pins and revokes",
		Examples: []string{"trust list"},
		Flags:    []cli.Flag{frame.TrustFlag()},
		Run: func(c *frame.Call) error {
			roots, err := c.Roots()
			if err == nil {
				listing := listTrust(sealed.Open(roots))
				c.Result(listing, listing.write)
			}
			return err
		},
	}.Build()
}

type trustListing struct {
	Origins     []originListing `json:"origins"`
	RevokedKeys []string        `json:"revoked_keys"`
}

type originListing struct {
	Origin        wire.Origin       `json:"origin"`
	Authority     []revisionListing `json:"authority"`
	Parties       []partyListing    `json:"parties"`
	RequirePinned bool              `json:"require_pinned_parties"`
}

type revisionListing struct {
	Revision  wire.Int     `json:"revision"`
	Digest    wire.Digest  `json:"digest"`
	IssuedAt  wire.Time    `json:"issued_at"`
	ExpiresAt wire.Time    `json:"expires_at"`
	Keys      []keyListing `json:"keys"`
}

type keyListing struct {
	ServiceID  wire.ID      `json:"service_id"`
	Kid        wire.ID      `json:"kid"`
	Thumbprint wire.Bytes32 `json:"thumbprint"`
}

type partyListing struct {
	PartyID    wire.ID      `json:"party_id"`
	Thumbprint wire.Bytes32 `json:"thumbprint"`
}

func listTrust(anchors *rules.Anchors) (listing trustListing) {
	for _, name := range slices.Sorted(maps.Keys(anchors.Origins)) {
		trusted := anchors.Origins[name]
		origin := originListing{Origin: name, RequirePinned: trusted.RequirePinned}
		for _, revision := range rules.NewChain(trusted.Revisions).Revisions() {
			row := revisionListing{revision.Body.Revision, revision.Digest, revision.Body.IssuedAt, revision.Body.ExpiresAt, nil}
			for _, service := range revision.Body.Services {
				for _, key := range service.Keys {
					row.Keys = append(row.Keys, keyListing{service.ServiceID, key.Kid, key.JWK.Thumbprint()})
				}
			}
			origin.Authority = append(origin.Authority, row)
		}
		for _, party := range slices.Sorted(maps.Keys(trusted.Pins)) {
			for _, key := range trusted.Pins[party] {
				origin.Parties = append(origin.Parties, partyListing{party, key.Thumbprint()})
			}
		}
		listing.Origins = append(listing.Origins, origin)
	}
	for thumbprint := range anchors.Revoked {
		listing.RevokedKeys = append(listing.RevokedKeys, thumbprint.String())
	}
	slices.Sort(listing.RevokedKeys)
	return listing
}

// write prints only ids, origins and digests, which hold no control characters.
func (l trustListing) write(w io.Writer) {
	if len(l.Origins) == 0 {
		fmt.Fprintln(w, "no origin is pinned, so no bundle will verify")
	}
	for _, origin := range l.Origins {
		fmt.Fprintln(w, origin.Origin)
		for _, revision := range origin.Authority {
			fmt.Fprintf(w, "  revision %d, %s to %s, %s\n", revision.Revision, revision.IssuedAt, revision.ExpiresAt, revision.Digest)
			for _, key := range revision.Keys {
				fmt.Fprintf(w, "    key %s of service %s: %s\n", key.Kid, key.ServiceID, key.Thumbprint)
			}
		}
		for _, party := range origin.Parties {
			fmt.Fprintf(w, "  party %s: %s\n", party.PartyID, party.Thumbprint)
		}
		if origin.RequirePinned {
			fmt.Fprintln(w, "  every party must be pinned")
		}
	}
	for _, thumbprint := range l.RevokedKeys {
		fmt.Fprintln(w, "revoked key", thumbprint)
	}
}
