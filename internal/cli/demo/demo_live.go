package demo

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/odexaevidence/odexa-evidence/bundle"
	"github.com/odexaevidence/odexa-evidence/exchange/agent"
	"github.com/odexaevidence/odexa-evidence/internal/cli/cmdutil"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/rules"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/api"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/loopback"
	"github.com/odexaevidence/odexa-evidence/internal/text"
)

// liveScene is one exchange. Its files go in the folder name, and its bundle beside that.
type liveScene struct {
	name, about string
	options     loopback.Options
}

var liveScenes = []liveScene{
	{"direct", "The origin runs its own service, and asks no price.", loopback.Options{}},
	{"delegated", "Another origin appoints a provider. It asks a price, signs its assets and sets terms for storage.",
		loopback.Options{Profile: wire.Profile{Storage: true, Paid: true, Asset: true}, Delegated: true}},
}

func liveDemoFiles() []string {
	names := []string{"trust.json", "archive.db"}
	for _, scene := range liveScenes {
		names = append(names, scene.name, scene.name+bundle.Extension)
	}
	return names
}

// liveRun is a scene being played.
type liveRun struct {
	*demo
	scene      liveScene
	deployment *loopback.Deployment
	agreement  *agent.Agreement
	body       strings.Builder // what was fetched
	content    agent.Content
}

func playLiveDemo(d *demo) error {
	for _, scene := range liveScenes {
		deployment, err := loopback.Start(d.Ctx(), scene.name, scene.options)
		if err != nil {
			return err
		}
		d.say("\n# %s\norigin %s, service %s", scene.about, deployment.Origin.URL, deployment.Service.BaseURL)
		r := &liveRun{demo: d, scene: scene, deployment: deployment}
		for _, step := range []func() error{r.agree, r.fetch, r.report, r.keepCopies, r.revoke, r.audit} {
			if err == nil && d.err == nil {
				err = step()
			}
		}
		if err := errors.Join(err, deployment.Close()); err != nil {
			return err
		}
	}
	return nil
}

func (r *liveRun) agree() (err error) {
	if r.agreement, err = r.deployment.Service.Agree(r.Ctx(), filepath.Join(r.scene.name, "agent")); err != nil {
		return err
	}
	details := r.agreement.Details()
	r.say("the agent made %s, to %s for %s", details.AgreementID, strings.Join(details.Actions, " and "),
		strings.Join(details.Purposes, " and "))
	if price := details.Price; price != nil {
		r.say("a payer allowed %s, and a payment service confirmed them (no money moved)",
			rules.Money(price.Amount, price.Currency))
	}
	return nil
}

func (r *liveRun) fetch() (err error) {
	if r.content, err = r.agreement.Fetch(r.Ctx(), &r.body); err != nil {
		return err
	}
	r.say("the gateway delivered %s: %q", text.Count(r.content.Bytes, "byte"), r.body.String())
	return nil
}

func (r *liveRun) report() error {
	if _, err := r.agreement.Report(r.Ctx(),
		agent.Event{Action: "retrieve", AssetDigest: r.agreement.Details().AssetDigest}); err != nil {
		return err
	}
	if err := r.deployment.Service.Drain(r.Ctx()); err != nil {
		return err
	}
	r.say("the agent and the gateway each reported that, and verified the service's intake")
	return nil
}

func (r *liveRun) revoke() error {
	if _, err := r.agreement.Revoke(r.Ctx()); err != nil {
		return err
	}
	_, refusal := r.agreement.Fetch(r.Ctx(), new(strings.Builder))
	if !api.AgreementRevoked.Matches(refusal) {
		return fmt.Errorf("after the revocation a fetch should be refused as revoked, but gave: %v", refusal)
	}
	r.say("the agent revoked, and its next fetch was refused: %v", refusal)
	return nil
}

func (r *liveRun) audit() error {
	service, file := r.deployment.Service, r.scene.name+bundle.Extension
	r.showQuietly(fmt.Sprintf("trust fetch %s --ca %s", r.deployment.Origin.URL, r.deployment.TLS.CA))
	r.showQuietly(fmt.Sprintf("build --store %s --key %s --agreement %s --out %s", service.StorePath,
		service.KeyFile, r.agreement.Details().AgreementID, file))
	r.show(cmdutil.ExitSound,
		fmt.Sprintf("verify %s --kept %s --fail-on unresolved,findings", file, r.agreement.KeptPath()))
	r.show(cmdutil.ExitSound, "import "+file+" --archive archive.db")
	return nil
}
