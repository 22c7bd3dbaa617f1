package auditing

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/odexaevidence/odexa-evidence/internal/cli/cmdutil"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/trust"
)

func trustListCommand() *cli.Command {
	return cmdutil.Command{
		Name:     "list",
		Usage:    "show what the trust file pins and revokes",
		Examples: []string{"trust list"},
		Flags:    []cli.Flag{cmdutil.TrustFlag()},
		Run: func(c *cmdutil.Call) error {
			roots, err := c.Roots()
			if err != nil {
				return err
			}
			listing := roots.List()
			c.Result(listing, func(w io.Writer) { writeListing(w, listing) })
			return nil
		},
	}.Build()
}

func writeListing(w io.Writer, listing trust.Listing) {
	if len(listing.Origins) == 0 {
		fmt.Fprintln(w, "no origin is pinned, so no bundle will verify")
	}
	for _, origin := range listing.Origins {
		writeOrigin(w, origin)
	}
	for _, authority := range listing.TimestampAuthorities {
		fmt.Fprintln(w, describeAuthority(authority))
	}
	for _, listed := range listing.CompromisedAuthorities {
		fmt.Fprintf(w, "compromised since %s: %s\n", wire.TimeOf(listed.Since), describeAuthority(listed.TimestampAuthority))
	}
	for _, thumbprint := range listing.RevokedKeys {
		fmt.Fprintln(w, "revoked key", thumbprint)
	}
	for _, key := range listing.CompromisedKeys {
		fmt.Fprintf(w, "compromised key %s, since %s", key.Thumbprint, wire.TimeOf(key.Since))
		if slices.Contains(listing.RevokedKeys, key.Thumbprint) {
			fmt.Fprint(w, " (its revocation overrides the date)")
		}
		fmt.Fprintln(w)
	}
}

func writeOrigin(w io.Writer, origin trust.Origin) {
	fmt.Fprintln(w, origin.Origin)
	for _, revision := range origin.Authority {
		fmt.Fprintf(w, "  revision %d, %s to %s, %s\n", revision.Revision, wire.TimeOf(revision.IssuedAt),
			wire.TimeOf(revision.ExpiresAt), revision.Digest)
		for _, service := range revision.Services {
			writeService(w, service, revision.Keys)
		}
	}
	for _, party := range origin.Parties {
		fmt.Fprintf(w, "  party %s: %s%s\n", party.PartyID, party.Thumbprint, describePrincipals(party.PrincipalIDs))
	}
	if origin.RequirePinned {
		fmt.Fprintln(w, "  every party must be pinned")
	}
}

func writeService(w io.Writer, service trust.Service, keys []trust.ServiceKey) {
	fmt.Fprintf(w, "    service %s at %s may: %s; for %s\n", service.ServiceID, service.Issuer,
		cmp.Or(strings.Join(service.Capabilities, ", "), "nothing"),
		cmp.Or(strings.Join(service.ResourcePrefixes, ", "), "no resource"))
	for _, key := range keys {
		if key.ServiceID == service.ServiceID {
			fmt.Fprintf(w, "    key %s of service %s: %s\n", key.Kid, key.ServiceID, key.Thumbprint)
			fmt.Fprintf(w, "      signs from %s to %s\n", wire.TimeOf(key.NotBefore), wire.TimeOf(key.NotAfter))
		}
	}
}

func describePrincipals(ids []string) string {
	switch {
	case ids == nil:
		return ""
	case len(ids) == 0:
		return ", which may agree for nobody"
	}
	return ", which may agree only for " + strings.Join(ids, ", ")
}
