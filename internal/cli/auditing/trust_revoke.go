package auditing

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strconv"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/odexaevidence/odexa-evidence/internal/cli/cmdutil"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/remotekey"
	"github.com/odexaevidence/odexa-evidence/keys"
	"github.com/odexaevidence/odexa-evidence/trust"
)

func trustRevokeCommand() *cli.Command {
	return changeCommand(cmdutil.Command{
		Name:     "revoke",
		Usage:    "refuse everything that a key has signed, or what it signed since a theft",
		Operands: "KEY",
		About: "KEY is a key file, or a thumbprint as `trust list` shows it. Put -- before a\n" +
			"thumbprint that begins with a dash.\n" +
			"With --since, a record still stands if a stamp or the provider dates it earlier.\n" +
			"Give the earliest time at which the theft can have happened; give another to\n" +
			"correct it. A revocation without a date overrides the date, until --undo.",
		Examples: []string{
			"trust revoke stolen.jwk", "trust revoke stolen.jwk --since 2026-03-01",
			"trust revoke stolen.jwk --since 2026-03-01 --dry-run --archive evidence.db",
		},
		Flags: []cli.Flag{
			cmdutil.TextFlag("since", "doubt the key only from this `TIME` on"),
			cmdutil.SwitchFlag("undo",
				"take back the key's revocation and its date; with --since, put that date in their place"),
		},
	}, trustRevoke)
}

// revocation is a change to one key's status, and the line of `trust revoke`.
type revocation struct {
	Thumbprint string `json:"thumbprint"`
	Changed    bool   `json:"changed"`
	keyStatus

	before keyStatus
}

// keyStatus is whether a trust file revokes a key, and since when.
type keyStatus struct {
	Revoked bool      `json:"revoked"`
	Since   time.Time `json:"since,omitzero"`
}

func statusOf(roots *trust.Roots, thumbprint string) keyStatus {
	listing := roots.List()
	status := keyStatus{Revoked: slices.Contains(listing.RevokedKeys, thumbprint)}
	for _, key := range listing.CompromisedKeys {
		if key.Thumbprint == thumbprint {
			status.Since = key.Since
		}
	}
	return status
}

func trustRevoke(c *trustChange) error {
	since, err := c.TimeValue("since")
	if err != nil {
		return err
	}
	// A revocation written to a mistyped path would leave the key trusted.
	if _, err := c.Roots(); err != nil {
		return err
	}
	c.thumbprint, err = thumbprintOf(c.Call, c.Args().First())
	if err != nil {
		return err
	}
	line := &revocation{Thumbprint: c.thumbprint}
	if err := c.edit(func(editor *trust.Editor) error {
		return line.apply(editor, since, c.Bool("undo"))
	}); err != nil {
		return err
	}
	if !c.dryRun {
		c.Resultf(line, "%s", line.describe(c.IsSet("since")))
	}
	line.warn(c.Call, since)
	line.noteUndo(c)
	return nil
}

// noteUndo gives the commands that put the key's earlier status back.
func (r *revocation) noteUndo(c *trustChange) {
	if r.before.Since.IsZero() {
		c.undoWith("revoke", "--undo", "--", r.Thumbprint)
	} else {
		c.undoWith("revoke", "--undo", "--since", wire.TimeOf(r.before.Since).String(), "--", r.Thumbprint)
	}
	if r.before.Revoked {
		c.undoWith("revoke", "--", r.Thumbprint)
	}
}

// thumbprintOf reads a thumbprint, or the name of a key file.
func thumbprintOf(c *cmdutil.Call, operand string) (string, error) {
	key, err := keys.OpenPublic(c.Ctx(), operand)
	if err == nil {
		return keys.Thumbprint(key)
	}
	if remotekey.IsName(operand) || !errors.Is(err, fs.ErrNotExist) {
		return "", err
	}
	if _, err := wire.Parse[wire.Bytes32](operand); err == nil {
		return operand, nil
	}
	name := strconv.Quote(operand)
	if cmdutil.IsSecretAsName(operand) {
		name = "KEY (not shown, since it may be a secret)"
	}
	return "", c.UsageError("%s is neither a key file nor a thumbprint of 43 base64url characters", name)
}

// apply takes the zero time for no date.
func (r *revocation) apply(editor *trust.Editor, since time.Time, undo bool) error {
	r.before = statusOf(editor.Roots(), r.Thumbprint)
	if undo {
		if _, err := editor.Unrevoke(r.Thumbprint); err != nil {
			return err
		}
	}
	var err error
	if !since.IsZero() {
		_, err = editor.RevokeSince(r.Thumbprint, since)
	} else if !undo {
		_, err = editor.Revoke(r.Thumbprint)
	}
	r.keyStatus = statusOf(editor.Roots(), r.Thumbprint)
	r.Changed = r.Revoked != r.before.Revoked || !r.Since.Equal(r.before.Since)
	return err
}

func (r *revocation) describe(dated bool) string {
	switch {
	case dated:
		text := fmt.Sprintf("%s key %s since %s", changeWord(r.Changed, "revoked"), r.Thumbprint, wire.TimeOf(r.Since))
		if !r.before.Since.IsZero() && !r.before.Since.Equal(r.Since) {
			text += fmt.Sprintf(", in place of %s", wire.TimeOf(r.before.Since))
		}
		return text
	case r.Revoked:
		return fmt.Sprintf("%s key %s", changeWord(r.Changed, "revoked"), r.Thumbprint)
	case r.Changed:
		return fmt.Sprintf("key %s is no longer revoked", r.Thumbprint)
	}
	return fmt.Sprintf("key %s was not revoked", r.Thumbprint)
}

func (r *revocation) warn(c *cmdutil.Call, since time.Time) {
	if since.IsZero() {
		return
	}
	if r.Revoked {
		c.Warn("warning: the key is also revoked without a date, so all that it signed is still refused; " +
			"add --undo to let the date decide")
	}
	if wire.InFuture(since) {
		c.Warn("warning: %s is in the future by this machine's clock, so what a thief signs until then will stand",
			wire.TimeOf(since))
	}
}
