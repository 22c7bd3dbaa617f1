package exporting

import (
	"io"

	"github.com/urfave/cli/v2"

	"github.com/odexaevidence/odexa-evidence/bundle"
	"github.com/odexaevidence/odexa-evidence/internal/cli/cmdutil"
)

func StoreCommand() *cli.Command {
	return cmdutil.Group("store", "set up a provider's store for a service of your own", cmdutil.Command{
		Name:     "schema",
		Usage:    "print the SQL that creates the evidence tables",
		Operands: "sqlite|postgres",
		About:    "Both databases have the same tables, with the same columns in the same order.",
		Examples: []string{"store schema sqlite | sqlite3 store.db", "store schema postgres > tables.sql"},
		Run:      runSchema,
	}.Build())
}

func runSchema(c *cmdutil.Call) error {
	database := c.Args().First()
	schema, err := bundle.Schema(database)
	if err != nil {
		return c.UsageError("%v", err)
	}
	c.Result(struct {
		Database string `json:"database"`
		SQL      string `json:"sql"`
	}{database, schema}, func(w io.Writer) { io.WriteString(w, schema) })
	return nil
}
