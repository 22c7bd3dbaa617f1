package inputs

import (
	"github.com/odexaevidence/odexa-evidence/bundle"
	"github.com/odexaevidence/odexa-evidence/internal/cli/cmdutil"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/text"
)

// OpenStore opens --store, and names the rows that no bundle would take.
func OpenStore(c *cmdutil.Call) (*bundle.Store, error) {
	store, err := bundle.OpenStore(c.Ctx(), c.String("store"))
	if err != nil {
		return nil, err
	}
	strays, err := store.Strays(c.Ctx())
	if err != nil {
		store.Close()
		return nil, err
	}
	WarnOfStrays(c, strays)
	return store, nil
}

// WarnOfStrays names rows that no bundle would take.
func WarnOfStrays(c *cmdutil.Call, strays []bundle.Stray) {
	for _, stray := range strays {
		value := "NULL"
		if stray.Value != nil {
			value = wire.Quote(*stray.Value)
		}
		cause := "which no agreement has"
		if stray.Column == "kind" {
			cause = "not authority, policy or terms"
		}
		c.Warn("warning: no bundle takes %s of table %s, whose %s is %s, %s",
			text.Count(int(stray.Rows), "row"), stray.Table, stray.Column, value, cause)
	}
}
