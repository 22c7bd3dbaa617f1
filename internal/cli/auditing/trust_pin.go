package auditing

import (
	"crypto/ecdsa"

	"github.com/urfave/cli/v2"

	"github.com/odexaevidence/odexa-evidence/internal/cli/frame"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/keys"
	"github.com/odexaevidence/odexa-evidence/trust"
)

func trustPinCommand() *cli.Command {
	return frame.Command{
		Name:     "pin",
		Usage:    "pin a party's public key, so that it does not rest on the service's word",
		Operands: "ORIGIN PARTY KEY",
		About: "KEY is a PEM, DER or JWK file that the party itself gave you. Pin each of its keys:\na bundle that lists any other for the party is refused.\n" +
			"With --principal the party may agree only for the principals pinned for it, and\nonly parties pinned for a principal may agree for that one. This holds for past\nagreements too, so name every party that ever acted for a principal.",
		Examples: []string{"trust pin https://news.example agent agent.jwk", "trust pin https://news.example agent agent.jwk --principal urn:example:search"},
		Flags: []cli.Flag{
			frame.TrustFlag(),
			frame.ListFlag("principal", "the `ID` of a company for which the party may agree, which may repeat"),
			frame.SwitchFlag("require", "from now on, refuse this origin's bundles unless every party is pinned"),
		},
		Run: trustPin,
	}.Build()
}

// pinnedParty is the line of `trust pin`.
type pinnedParty struct {
	Origin     string `json:"origin"`
	PartyID    string `json:"party_id"`
	Thumbprint string `json:"thumbprint"`
	// PrincipalIDs is all that the party now has, not only those just given.
	PrincipalIDs []string `json:"principal_ids,omitzero"`
	Changed      bool     `json:"changed"`
}

func trustPin(c *frame.Call) error {
	roots, err := c.Roots()
	if err != nil {
		return err
	}
	origin, err := c.OriginOf(c.Args().Get(0), originsOf(roots)...)
	if err != nil {
		return err
	}
	key, err := keys.LoadPublic(c.Args().Get(2))
	if err != nil {
		return err
	}
	line := pinnedParty{Origin: string(origin), PartyID: c.Args().Get(1)}
	line.Thumbprint, err = keys.Thumbprint(key)
	if err != nil {
		return err
	}
	err = editTrust(c, func(editor *trust.Editor) error { return line.pin(c, editor, key) })
	if err != nil {
		return err
	}
	c.Resultf(line, "%s key %s for party %q of %s%s", changeWord(line.Changed, "pinned"), line.Thumbprint, line.PartyID, origin, describePrincipals(line.PrincipalIDs))
	return nil
}

func (p *pinnedParty) pin(c *frame.Call, editor *trust.Editor, key *ecdsa.PublicKey) error {
	changed, err := editor.PinParty(p.Origin, p.PartyID, key)
	if err != nil {
		return err
	}
	p.Changed = changed
	for _, principal := range c.StringSlice("principal") {
		changed, err := editor.PinPrincipal(p.Origin, p.PartyID, principal)
		if err != nil {
			return err
		}
		p.Changed = p.Changed || changed
	}
	for _, origin := range editor.Roots().List().Origins {
		for _, party := range origin.Parties {
			if origin.Origin == p.Origin && party.PartyID == p.PartyID {
				p.PrincipalIDs = party.PrincipalIDs
			}
		}
	}
	if c.Bool("require") {
		_, err = editor.RequirePinnedParties(p.Origin)
	}
	return err
}

func originsOf(roots *trust.Roots) []wire.Origin {
	var origins []wire.Origin
	for _, origin := range roots.List().Origins {
		origins = append(origins, wire.Origin(origin.Origin))
	}
	return origins
}
