//go:build unix

package cli

import (
	"testing"

	"github.com/odexaevidence/odexa-evidence/internal/exchange/loopback"
)

func TestAReportOutsideTheAgreementIsWarnedOfOrRefused(t *testing.T) {
	t.Parallel()
	c := newCustodian(t, loopback.Options{})
	c.shell(`
		agent report deal retreive --agreed-only || echo action exited $?
		agent report deal retrieve --purpose ads --agreed-only || echo purpose exited $?
		test ! -s deal/kept.jsonl
		agent report deal retrieve --agreed-only 2> warnings
		test ! -s warnings`,
		`the action "retreive" is not among the agreed .*nothing was reported.*\naction exited 2`,
		`the purpose "ads" is not among the agreed .*\npurpose exited 2`, `^acknowledged as report 1:`)
	c.auditFinds("nothing_reported")
	c.shell(`agent report deal retreive`, `warning: the action "retreive" .* signed breach.*\nacknowledged as report 2:`)
}

func TestAFolderThatAKillLeftHalfMadeIsUsed(t *testing.T) {
	t.Parallel()
	c := newCustodian(t, loopback.Options{})
	c.shell(`
		mkdir next; touch next/.ABC.partial
		agent agree next `+c.Resource+` --action retrieve --action store --purpose search --access 1h --use 1h --terms deal/terms.txt`, `^agreed `)
}
