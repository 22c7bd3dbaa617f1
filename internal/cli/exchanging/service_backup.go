package exchanging

import (
	"fmt"
	"io"
	"log/slog"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/odexaevidence/odexa-evidence/exchange/service"
	"github.com/odexaevidence/odexa-evidence/internal/cli/cmdutil"
	"github.com/odexaevidence/odexa-evidence/internal/cli/inputs"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/text"
)

func serviceBackupCommand() *cli.Command {
	return cmdutil.Command{
		Name:  "backup",
		Usage: "make a consistent copy of a store, while the service runs",
		About: "Never copy a store with cp: its newest rows are in another file. Only\n" +
			"`service restore` takes the copy, which is a SQLite file whatever the store is.\n" +
			"It holds no secret and no private key.",
		Examples: []string{"service backup --store store.db --out store-2026-03-01.db"},
		Flags:    []cli.Flag{serviceStoreFlag(), cmdutil.PathFlag("out", "the new backup `FILE`")},
		Required: []string{"store", "out"},
		Run: withServiceStore(func(c *cmdutil.Call, store *service.Store) error {
			if err := c.CheckOutput("out", c.String("store")); err != nil {
				return err
			}
			if err := store.Backup(c.Ctx(), c.String("out")); err != nil {
				return fmt.Errorf("no backup was made: %w", err)
			}
			c.Resultf(map[string]string{"store": store.Name(), "backup": c.String("out")}, "backed up %s to %s",
				store.Name(), c.String("out"))
			return nil
		}),
	}.Build()
}

func serviceMoveCommand() *cli.Command {
	return cmdutil.Command{
		Name:  "move",
		Usage: "move a stopped service's SQLite store into PostgreSQL",
		About: "Every row is copied, so credentials, tokens and agreements go on working. The file\n" +
			"is marked, so that nothing serves or exports from it again. If the move is\n" +
			"interrupted, run the same command again.",
		Examples: []string{"service move --store store.db --to postgres://odexa@db.example/odexa"},
		Flags: []cli.Flag{
			cmdutil.PathOrURLFlag("store", "the service's store, a SQLite `DB`"),
			cmdutil.PathOrURLFlag("to", "an empty database or schema, a postgres:// `URL`"),
		},
		Required: []string{"store", "to"},
		Run: func(c *cmdutil.Call) error {
			moved, err := service.Move(c.Ctx(), c.String("store"), c.String("to"))
			if err != nil {
				return err
			}
			if moved.Rows == 0 {
				c.Resultf(moved, "%s was already moved to %s", c.String("store"), moved.Store)
			} else {
				c.Resultf(moved, "moved %s to %s: %s", c.String("store"), moved.Store, text.Count(int(moved.Rows), "row"))
			}
			return nil
		},
	}.Build()
}

func serviceRestoreCommand() *cli.Command {
	return cmdutil.Command{
		Name:     "restore",
		Usage:    "make a new store from a backup and the shipments or bundles since",
		Operands: "BACKUP [BUNDLE...]",
		About: "Stop the old service first. Each BUNDLE is a bundle, a shipment or a folder of them.\n" +
			"Give every shipment since the backup, or the newest bundle of every agreement, or\n" +
			"the next export will contradict the last. They are\n" +
			"verified, and what the backup lacks is taken back. Then every agreement is revoked\n" +
			"and every client disabled. Reports acknowledged after the last export are lost,\n" +
			"but for those that a --kept file holds beside their intakes.\n" +
			"It exits 3 if an agreement lacks a kept record, or its revocation is unsigned.",
		Examples: []string{
			"service restore store-2026-03-01.db outbox --store restored.db --key service.pem --kept kept.jsonl",
		},
		Flags: []cli.Flag{
			cmdutil.PathOrURLFlag("store", "the new store, a SQLite `DB` or a postgres:// URL"), serviceKeysFlag(),
			cmdutil.PathListFlag("kept", "a `FILE` of the records that a client was sent; may be repeated"),
			cmdutil.SwitchFlag("nothing-exported",
				"restore with no BUNDLE, because none was exported since the backup"),
			cmdutil.CAFlag(), maxSkewFlag(),
		},
		Required: []string{"store", "key"},
		Run:      runRestore,
	}.Build()
}

func runRestore(c *cmdutil.Call) error {
	if (c.NArg() == 1) != c.Bool("nothing-exported") {
		return c.UsageError("give either the shipments or bundles that were exported since the backup, or --nothing-exported")
	}
	if err := c.CheckOutput("store", c.Args().First()); err != nil {
		return err
	}
	from := service.Recovery{Backup: c.Args().First(), Kept: c.Paths("kept")}
	for _, operand := range inputs.Expand(c, c.Args().Tail()) {
		if operand.Err != nil {
			return fmt.Errorf("%s: %w", operand.Name, operand.Err)
		}
		if inputs.IsStream(operand.Name) {
			return c.UsageError("a BUNDLE is read twice, so it cannot be a pipe")
		}
		from.Bundles = append(from.Bundles, operand.Name)
	}
	config, err := serviceConfig(c, slog.New(slog.DiscardHandler))
	if err != nil {
		return err
	}
	restored, err := service.Restore(c.Ctx(), c.String("store"), from, config)
	if wire.IsVerdict(err) {
		c.Warn("no store was made: %v", err)
		return err
	}
	if err != nil {
		return fmt.Errorf("no store was made: %w", err)
	}
	if len(restored.Incomplete)+len(restored.Unsigned) > 0 {
		c.Raise(cmdutil.ExitFlagged)
	}
	c.Result(restored, func(w io.Writer) { printRestored(w, restored, len(from.Kept) > 0) })
	return nil
}

func printRestored(w io.Writer, r *service.Restored, withKept bool) {
	line := func(format string, args ...any) { fmt.Fprintln(w, text.Plain(fmt.Sprintf(format, args...))) }
	line("restored %s", r.Store)
	verified := text.Count(r.Bundles, "bundle")
	if r.Shipments > 0 {
		verified += " and " + text.Count(r.Shipments, "shipment")
	}
	line("  verified %s, and took back %s and %s",
		verified, text.Count(r.Agreements, "agreement"), text.Count(r.Records, "record"))
	line("  ended access under %s", text.Count(r.Revoked, "agreement"))
	line("  disabled %s, which `%s service credential` lets in again: %s",
		text.Count(len(r.Disabled), "client"), cmdutil.Name, strings.Join(r.Disabled, " "))
	if withKept {
		line("  checked %s, and passed over %d", text.Count(r.KeptChecked, "kept record"), r.KeptSkipped)
	} else {
		line("  whatever was acknowledged after the last export is lost; --kept would name those agreements")
	}
	for _, issue := range r.Unsigned {
		line("%s has no access, but no signed revocation: %s", issue.AgreementID, issue.Reason)
	}
	for _, issue := range r.Incomplete {
		line("%s cannot be made whole: %s", issue.AgreementID, issue.Reason)
	}
}
