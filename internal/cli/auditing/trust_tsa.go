package auditing

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/odexaevidence/odexa-evidence/internal/cli/cmdutil"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/stamp"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/keyfile"
	"github.com/odexaevidence/odexa-evidence/trust"
)

func trustTSACommand() *cli.Command {
	return changeCommand(cmdutil.Command{
		Name:     "tsa",
		Usage:    "pin or unpin a timestamp authority's certificate, or record the theft of its key",
		Operands: "CERT",
		About: "CERT is a PEM or DER file, and every certificate in it is pinned. A root vouches\n" +
			"for every authority under it; pin an authority's own certificate to be able to\n" +
			"distrust it alone.\n" +
			"With --since, the stamps that rest on its key count only if another authority\n" +
			"renewed them before that time, whatever time they state. Give the earliest at\n" +
			"which the theft can have happened; give another to correct it.\n" +
			"With --since, --undo or --unpin, CERT may be a digest as `trust list` shows it.\n" +
			"--unpin then prints the certificate, so that it can be pinned again.",
		Examples: []string{
			"trust tsa tsa.pem", "trust tsa tsa.pem --since 2026-03-01 --dry-run --archive evidence.db",
			"trust tsa tsa.pem --undo", "trust tsa tsa.pem --unpin",
		},
		Flags: []cli.Flag{
			cmdutil.TextFlag("since", "take the certificate's key as stolen from this `TIME` on"),
			cmdutil.SwitchFlag("undo", "take back --since"),
			cmdutil.SwitchFlag("unpin", "stop trusting the stamps that rest on this certificate"),
		},
	}, func(c *trustChange) error {
		isTheft := c.IsSet("since") || c.Bool("undo")
		switch {
		case isTheft && c.Bool("unpin"):
			return c.UsageError("--unpin does not go with --since or --undo; an authority must stay pinned " +
				"for its renewed stamps to count")
		case isTheft:
			return recordTheft(c)
		case c.Bool("unpin"):
			return unpinAuthorities(c)
		}
		return pinAuthorities(c)
	})
}

// pinnedAuthority is one line of `trust tsa`.
type pinnedAuthority struct {
	trust.TimestampAuthority
	Pinned bool `json:"pinned"`
	effect
}

func describeAuthority(authority trust.TimestampAuthority) string {
	reach := ""
	if authority.CA {
		reach = " and every authority under it"
	}
	return fmt.Sprintf("timestamp authority %q%s, %s to %s, %s", authority.Name, reach,
		authority.NotBefore.Format(time.DateOnly), authority.NotAfter.Format(time.DateOnly), authority.Digest)
}

func pinAuthorities(c *trustChange) error {
	certificates, err := keyfile.Certificates(c.Args().First(), keyfile.Timestamping)
	if err != nil {
		return err
	}
	var lines []pinnedAuthority
	err = c.edit(func(editor *trust.Editor) error {
		for _, certificate := range certificates {
			changed, err := editor.PinTimestampAuthority(certificate)
			if err != nil {
				return err
			}
			lines = append(lines, pinnedAuthority{trust.TimestampAuthorityOf(certificate), true, c.effectOf(changed)})
		}
		return nil
	})
	if err != nil {
		return err
	}
	for i, line := range lines {
		c.Resultf(line, "%s %s", line.word("pin"), describeAuthority(line.TimestampAuthority))
		if line.Changed {
			c.undoWith("tsa", "--unpin", line.Digest)
		}
		if since := c.after.TimestampAuthorityRevokedSince(certificates[i]); !since.IsZero() {
			c.Warn("warning: %q is still taken as compromised since %s; --undo takes that back", line.Name, wire.TimeOf(since))
		}
		if err := stamp.CheckUsage(certificates[i]); err != nil && !line.CA {
			c.Warn("warning: no stamp of %q will be trusted: %v", line.Name, err)
		}
		if err := stamp.CheckKey(certificates[i]); err != nil {
			advice := "use another authority"
			if line.CA {
				advice = stamp.AdvicePinSigner
			}
			c.Warn("warning: %q vouches for no stamp, since it %v; %s", line.Name, err, advice)
		}
	}
	return nil
}

func unpinAuthorities(c *trustChange) error {
	digests, err := certificateDigests(c.Args().First())
	if err != nil {
		return err
	}
	var lines []pinnedAuthority
	err = c.edit(func(editor *trust.Editor) error {
		for _, authority := range editor.Roots().List().TimestampAuthorities {
			if !slices.Contains(digests, authority.Digest) {
				continue
			}
			if _, err := editor.UnpinTimestampAuthority(authority.Digest); err != nil {
				return err
			}
			lines = append(lines, pinnedAuthority{authority, false, c.effectOf(true)})
		}
		// Success would say that its stamps no longer count, which a root may belie.
		if len(lines) == 0 {
			return fmt.Errorf("%s does not pin that certificate, so nothing was unpinned; "+
				"`trust list` shows those that it does, and a root vouches for every authority under it", c.TrustPath())
		}
		return nil
	})
	if err != nil {
		return err
	}
	for _, line := range lines {
		c.Resultf(line, "%s %s", line.word("unpin"), describeAuthority(line.TimestampAuthority))
	}
	if operand := c.Args().First(); !strings.EqualFold(operand, digests[0]) {
		c.undoWith("tsa", "--", operand)
	} else if !c.dryRun && !c.JSON { // the trust file may have had the only copy
		c.Printf("to pin it again, save this as a file for `trust tsa`:\n%s", lines[0].PEM)
	}
	for _, authority := range c.after.List().TimestampAuthorities {
		if authority.CA {
			c.Warn("warning: %q is still pinned, so the stamps of every authority under it still count", authority.Name)
		}
	}
	return nil
}

// certificateDigests reads a digest, or the name of a file of certificates.
func certificateDigests(operand string) ([]string, error) {
	if digest, err := wire.Parse[wire.Digest](strings.ToLower(operand)); err == nil {
		return []string{digest.String()}, nil
	}
	certificates, err := keyfile.Certificates(operand, nil)
	if err != nil {
		return nil, err
	}
	var digests []string
	for _, certificate := range certificates {
		digests = append(digests, trust.TimestampAuthorityOf(certificate).Digest)
	}
	return digests, nil
}
