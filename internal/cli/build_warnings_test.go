//go:build unix

package cli

import (
	"testing"

	"github.com/odexaevidence/odexa-evidence/exchange/origin"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/loopback"
	"github.com/odexaevidence/odexa-evidence/internal/sqlite"
)

func (c *custodian) buildAll() string {
	return "odexa-evidence build --all --out outbox --store '" + c.Service.StorePath + "' --key '" + c.Service.KeyFile + "'"
}

func TestBuildSaysThatAClashHoldsAnAgreementBack(t *testing.T) {
	t.Parallel()
	c := newCustodian(t, loopback.Options{})
	c.shell("agent fetch deal --out page")
	_, err := c.Site.Appoint(origin.Appointment{ServiceID: "mistake", BaseURL: c.Origin.URL, Key: &c.Service.Gateway.Key.PublicKey})
	c.must(err)
	c.shell("agent report deal retrieve; "+c.buildAll(), `lists a key of party "gateway" .* stays under revision \d+, which ends at`)
}

func TestBuildNamesRowsThatNoAgreementHas(t *testing.T) {
	t.Parallel()
	c := newCustodian(t, loopback.Options{})
	db, err := sqlite.Open(c.Service.StorePath, sqlite.Options{Access: sqlite.ReadWrite})
	c.must(err)
	defer db.Close()
	_, err = db.Exec(`INSERT INTO intakes VALUES ('mistyped', 1, 'report', 'intake')`)
	c.must(err)
	c.shell(c.buildAll(), `no bundle takes 1 row of table intakes, whose agreement_id is "mistyped"`)
}
