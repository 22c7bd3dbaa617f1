package auditing

import (
	"fmt"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/odexaevidence/odexa-evidence/internal/cli/cmdutil"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/keys"
	"github.com/odexaevidence/odexa-evidence/trust"
)

func trustPinCommand() *cli.Command {
	return changeCommand(cmdutil.Command{
		Name:     "pin",
		Usage:    "pin a party's public key, so that it does not rest on the service's word",
		Operands: "ORIGIN PARTY KEY",
		About: "KEY is a PEM, DER or JWK file that the party itself gave you. Pin each of its keys,\n" +
			"past ones too: a bundle that lists any other for the party is refused.\n" +
			"With --principal the party may agree only for the principals pinned for it, and\n" +
			"only parties pinned for a principal may agree for that one. This holds for past\n" +
			"agreements too, so name every party that ever acted for a principal.\n" +
			"With --undo, KEY may be a thumbprint as `trust list` shows it.",
		Examples: []string{
			"trust pin https://news.example agent agent.jwk",
			"trust pin https://news.example agent agent.jwk --principal " +
				"urn:example:search --dry-run --archive evidence.db",
			"trust pin https://news.example agent agent.jwk --undo",
		},
		Flags: []cli.Flag{
			cmdutil.ListFlag("principal", "the `ID` of a company for which the party may agree, which may repeat"),
			cmdutil.SwitchFlag("require", "from now on, refuse this origin's bundles unless every party is pinned"),
			cmdutil.SwitchFlag("undo", "unpin the key; with --principal or --require, take back only those"),
		},
	}, trustPin)
}

// pinnedParty is the line of `trust pin`.
type pinnedParty struct {
	Origin     string `json:"origin"`
	PartyID    string `json:"party_id"`
	Thumbprint string `json:"thumbprint"`
	// PrincipalIDs is all that the party now has, not only those just given.
	PrincipalIDs []string `json:"principal_ids,omitzero"`
	// Pinned says whether the key is.
	Pinned bool `json:"pinned"`
	effect
}

func trustPin(c *trustChange) error {
	roots, err := c.Roots()
	if err != nil {
		return err
	}
	origin, err := c.OriginOf(c.Args().Get(0), originsOf(roots)...)
	if err != nil {
		return err
	}
	line := &pinnedParty{Origin: string(origin), PartyID: c.Args().Get(1)}
	if c.Bool("undo") {
		return line.unpin(c)
	}
	return line.pin(c)
}

func (p *pinnedParty) pin(c *trustChange) error {
	key, err := keys.OpenPublic(c.Ctx(), c.Args().Get(2))
	if err != nil {
		return err
	}
	p.Thumbprint, err = keys.Thumbprint(key)
	if err != nil {
		return err
	}
	var newKey bool
	var newLimits []string
	err = c.edit(func(editor *trust.Editor) error {
		newKey, err = editor.PinParty(p.Origin, p.PartyID, key)
		if err != nil {
			return err
		}
		newLimits, err = p.editLimits(c, editor.PinPrincipal, editor.RequirePinnedParties)
		return err
	})
	if err != nil {
		return err
	}
	if len(newLimits) > 0 {
		c.undoWith(p.command(p.Thumbprint, append(newLimits, "--undo")...)...)
	}
	if newKey {
		c.undoWith(p.command(p.Thumbprint, "--undo")...)
	}
	p.effect = c.effectOf(newKey || len(newLimits) > 0)
	p.readFrom(c.after)
	c.Resultf(p, "%s key %s for party %q of %s%s",
		p.word("pin"), p.Thumbprint, p.PartyID, p.Origin, describePrincipals(p.PrincipalIDs))
	return nil
}

// editLimits applies each --principal, and --require. It returns the flags that
// changed something.
func (p *pinnedParty) editLimits(
	c *trustChange,
	editPrincipal func(origin, party, principal string) (bool, error),
	editRequire func(origin string) (bool, error),
) (flags []string, err error) {
	for _, principal := range c.StringSlice("principal") {
		changed, err := editPrincipal(p.Origin, p.PartyID, principal)
		if err != nil {
			return nil, err
		}
		if changed {
			flags = append(flags, "--principal="+principal)
		}
	}
	if !c.Bool("require") {
		return flags, nil
	}
	changed, err := editRequire(p.Origin)
	if changed {
		flags = append(flags, "--require")
	}
	return flags, err
}

func (p *pinnedParty) unpin(c *trustChange) (err error) {
	p.Thumbprint, err = thumbprintOf(c.Call, c.Args().Get(2))
	if err != nil {
		return err
	}
	p.effect = c.effectOf(true)
	if c.IsSet("principal") || c.Bool("require") {
		return p.unpinLimits(c)
	}
	var limits []string
	err = c.edit(func(editor *trust.Editor) error {
		p.readFrom(editor.Roots())
		for _, principal := range p.PrincipalIDs {
			limits = append(limits, "--principal="+principal)
		}
		changed, err := editor.UnpinParty(p.Origin, p.PartyID, p.Thumbprint)
		if err == nil && !changed {
			return p.errNotPinned(c, "that key")
		}
		return err
	})
	if err != nil {
		return err
	}
	c.undoWith(p.command(keyFileOperand(c, p.Thumbprint), limits...)...)
	p.readFrom(c.after)
	text := fmt.Sprintf("%s key %s for party %q of %s", p.word("unpin"), p.Thumbprint, p.PartyID, p.Origin)
	if p.PrincipalIDs == nil && len(limits) > 0 {
		text += ", and with that last key " + strings.Join(limits, " ")
	}
	c.Resultf(p, "%s", text)
	return nil
}

func (p *pinnedParty) unpinLimits(c *trustChange) error {
	var limits []string
	err := c.edit(func(editor *trust.Editor) (err error) {
		p.readFrom(editor.Roots())
		for _, principal := range c.StringSlice("principal") {
			if !slices.Contains(p.PrincipalIDs, principal) {
				return p.errNotPinned(c, "the principal "+wire.Quote(principal))
			}
		}
		limits, err = p.editLimits(c, editor.UnpinPrincipal, editor.AllowUnpinnedParties)
		if err == nil && len(limits) == 0 {
			return fmt.Errorf("%s does not require pinned parties of %s, so nothing was changed",
				c.TrustPath(), p.Origin)
		}
		return err
	})
	if err != nil {
		return err
	}
	c.undoWith(p.command(keyFileOperand(c, p.Thumbprint), limits...)...)
	p.readFrom(c.after)
	c.Resultf(p, "%s %s for party %q of %s%s; no key is unpinned",
		p.word("unpin"), strings.Join(limits, " "), p.PartyID, p.Origin, describePrincipals(p.PrincipalIDs))
	return nil
}

// keyFileOperand is KEY as it was typed, unless that is a thumbprint, which cannot be pinned.
func keyFileOperand(c *trustChange, thumbprint string) string {
	if c.Args().Get(2) == thumbprint {
		return "KEY"
	}
	return c.Args().Get(2)
}

func (p *pinnedParty) errNotPinned(c *trustChange, what string) error {
	return fmt.Errorf("%s does not pin %s for party %q of %s, so nothing was unpinned; `trust list` shows what it does",
		c.TrustPath(), what, p.PartyID, p.Origin)
}

// command returns the words of a `trust pin` for this party.
func (p *pinnedParty) command(key string, flags ...string) []string {
	return slices.Concat([]string{"pin"}, flags, []string{"--", p.Origin, p.PartyID, key})
}

// readFrom sets Pinned and PrincipalIDs.
func (p *pinnedParty) readFrom(roots *trust.Roots) {
	p.Pinned, p.PrincipalIDs = false, nil
	for _, origin := range roots.List().Origins {
		for _, party := range origin.Parties {
			if origin.Origin == p.Origin && party.PartyID == p.PartyID {
				p.PrincipalIDs = party.PrincipalIDs
				p.Pinned = p.Pinned || party.Thumbprint == p.Thumbprint
			}
		}
	}
}

func originsOf(roots *trust.Roots) []wire.Origin {
	var origins []wire.Origin
	for _, origin := range roots.List().Origins {
		origins = append(origins, wire.Origin(origin.Origin))
	}
	return origins
}
