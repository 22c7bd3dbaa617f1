package verify_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/odexaevidence/odexa-evidence/fixtures"
	"github.com/odexaevidence/odexa-evidence/internal/authority/localtsa"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/testutil/forge"
	"github.com/odexaevidence/odexa-evidence/trust"
	"github.com/odexaevidence/odexa-evidence/verify"
)

const news = "https://news.example"

// audit is one signed bundle, with a trust file and stamps that a test adds to.
type audit struct {
	*testing.T
	bundle *forge.Bundle
	files  []forge.File
	roots  *trust.Roots
	stamps [][]byte
}

func newAudit(t *testing.T, b *forge.Bundle) *audit {
	return &audit{T: t, bundle: b, files: b.All(), roots: rootsOf(b)}
}

// key takes a party's or a service's id.
func (a *audit) key(holder wire.ID) wire.JWK {
	for _, party := range must(wire.Decode[wire.Parties](a.bundle.File(wire.PartiesPath).Data)).Parties {
		if party.PartyID == holder {
			return party.JWK
		}
	}
	services := must(wire.Decode[wire.Authority](a.bundle.File(authority).Data)).Services
	return services[slices.IndexFunc(services, func(s wire.Service) bool { return s.ServiceID == holder })].Keys[0].JWK
}

func (a *audit) edit(change func(*trust.Editor) (bool, error)) *audit {
	a.roots = must(a.roots.With(func(e *trust.Editor) error {
		_, err := change(e)
		return err
	}))
	return a
}

func (a *audit) lose(holder wire.ID, since string) *audit {
	return a.edit(func(e *trust.Editor) (bool, error) {
		return e.RevokeSince(a.key(holder).Thumbprint().String(), clock(since).Std())
	})
}

func (a *audit) pin(party string, holder wire.ID, principals ...string) *audit {
	a.edit(func(e *trust.Editor) (bool, error) {
		return e.PinParty(news, party, must(a.key(holder).Point().PublicKey()))
	})
	for _, principal := range principals {
		a.edit(func(e *trust.Editor) (bool, error) { return e.PinPrincipal(news, party, principal) })
	}
	return a
}

// stampUnpinned has a new authority stamp the bundle.
func (a *audit) stampUnpinned(at string) *localtsa.Authority {
	tsa := must(localtsa.New("authority of " + at))
	tsa.SetTime(clock(at).Std())
	a.stamps = append(a.stamps, must(tsa.Record(a.files[0].Data)))
	return tsa
}

func (a *audit) stamp(at string) *audit {
	certificate := a.stampUnpinned(at).Certificate()
	return a.edit(func(e *trust.Editor) (bool, error) { return e.PinTimestampAuthority(certificate) })
}

func (a *audit) verify() (*verify.Evidence, error) {
	return verifyFiles(a.T, a.files, a.roots, verify.Options{Stamps: verify.StampsOf(a.stamps...)})
}

// want requires exactly these faults or, of a valid bundle, these "kid on support".
func (a *audit) want(results ...string) {
	a.Helper()
	evidence, err := a.verify()
	got := places(err)
	for _, key := range evidence.Dating().CompromisedKeys {
		got = append(got, fmt.Sprintf("%s on %s", key.KeyID, key.RestsOn))
	}
	if !slices.Equal(slices.Sorted(slices.Values(got)), results) {
		a.Errorf("got  %q\nwant %q\n%v", got, results, err)
	}
}

func TestACompromiseIsHeldAgainstTheDateOfEveryKindOfRecord(t *testing.T) {
	t.Parallel()
	b := sample(t)
	for _, c := range []struct {
		holder      wire.ID
		since, want string
	}{
		{"agent", "12:00:00", "revoked_key " + wire.AcceptancePath},
		{"agent", "12:00:01", "revoked_key " + reports + ":2"},
		{"agent", "12:20:00", "revoked_key " + reports + ":4"},
		{"agent", "12:20:01", "agent-1 on service"},
		{"gateway", "12:20:00", "revoked_key " + reports + ":5"},
		{"gateway", "12:20:01", "gateway-1 on service"},
		{"payer", "12:00:00", "revoked_key " + wire.MandatePath},
		{"payer", "12:00:01", "payer-1 on service"},
		{"billing", "12:00:00", "revoked_key " + payments + ":1"},
		{"billing", "12:00:01", "billing-1 on service"},
		{"agreements", "23:00:00", "revoked_key " + wire.ManifestPath},
	} {
		newAudit(t, b).lose(c.holder, c.since).want(c.want)
	}
}

func TestAReportIsDatedByItsIntakeInAnySegment(t *testing.T) {
	t.Parallel()
	b := play(t, "free", func(p *fixtures.Provider, a *fixtures.Agreement) {
		for range wire.SegmentLines + 1 {
			a.Send(a.Retrieve())
		}
		backdated := a.Retrieve()
		p.Wait(time.Hour)
		a.Send(backdated)
	})
	newAudit(t, b).lose("agent", "12:30:00").want("revoked_key reports/000002.jsonl:2")
}

func TestWhatAStampSaves(t *testing.T) {
	t.Parallel()
	b := sample(t)
	newAudit(t, b).stamp("14:00:00").lose("agreements", "14:00:01").want("service-1 on stamp")
	newAudit(t, b).stamp("14:00:00").lose("agreements", "14:00:00").want("revoked_key " + wire.ManifestPath)
	newAudit(t, b).stamp("14:00:00").lose("agreements", "15:00:00").lose("agent", "13:30:00").want("agent-1 on service", "service-1 on stamp")
	newAudit(t, b).stamp("12:59:00").want()
	newAudit(t, b).stamp("12:58:59").want("bad_chronology " + wire.ManifestPath)

	stranger := newAudit(t, b).stamp("16:00:00").lose("agreements", "15:00:00")
	stranger.stampUnpinned("14:00:00")
	stranger.want("revoked_key " + wire.ManifestPath)

	revoked := newAudit(t, b).stamp("14:00:00").lose("agent", "15:00:00")
	revoked.edit(func(e *trust.Editor) (bool, error) { return e.Revoke(revoked.key("agent").Thumbprint().String()) })
	revoked.want("revoked_key " + wire.AcceptancePath)

	damaged := newAudit(t, b).stamp("14:00:00")
	damaged.stamps = append(damaged.stamps, nil)
	damaged.want("bad_stamp")
}

func TestARefusalSaysWhyTheStampsDidNotHelp(t *testing.T) {
	t.Parallel()
	b := sample(t)
	pinsRequired := newAudit(t, b).pin("agent", "agent").pin("gateway", "gateway").pin("payer", "payer")
	pinsRequired.edit(func(e *trust.Editor) (bool, error) { return e.RequirePinnedParties(news) })
	for name, a := range map[string]*audit{
		"the manifest":   newAudit(t, b).lose("agreements", "15:00:00"),
		"a record":       newAudit(t, b).lose("agent", "11:00:00"),
		"a required pin": pinsRequired.lose("agent", "15:00:00"),
	} {
		a.stamp("16:00:00").stampUnpinned("14:00:00")
		_, err := a.verify()
		faults, _ := errors.AsType[verify.Faults](err)
		if len(faults) != 1 {
			t.Fatalf("%s: got %v", name, err)
		}
		for _, want := range []string{"by authority of 16:00:00 is too late", "by authority of 14:00:00 is not trusted"} {
			if !strings.Contains(faults[0].Hint, want) {
				t.Errorf("%s: the hint %q lacks %q", name, faults[0].Hint, want)
			}
		}
	}
}

func TestTheEarliestTrustedStampCounts(t *testing.T) {
	t.Parallel()
	a := newAudit(t, sample(t)).stamp("16:00:00").stamp("14:00:00").stamp("15:00:00")
	a.stampUnpinned("11:00:00")
	evidence := must(a.verify())
	dating := evidence.Dating()
	if dating.StampedBy != "authority of 14:00:00" || len(dating.Skipped) != 1 || dating.Skipped[0].Index != 3 {
		t.Errorf("got %+v", dating)
	}
	if !evidence.StampedWithin(time.Hour) || evidence.StampedWithin(time.Hour-time.Second) {
		t.Error("it was stamped exactly an hour after the snapshot")
	}
}

func TestPrincipals(t *testing.T) {
	t.Parallel()
	const ours, theirs, refused = "urn:example:search", "urn:example:other", "untrusted_party " + wire.AcceptancePath
	b := sample(t)
	newAudit(t, b).pin("agent", "agent", theirs, ours).want()
	newAudit(t, b).pin("agent", "agent", theirs).want(refused)
	newAudit(t, b).pin("agent", "agent", ours).pin("agent", "payer").want()
	newAudit(t, b).pin("rival", "payer", theirs).want()
	newAudit(t, b).pin("rival", "payer", ours).want(refused)
	newAudit(t, b).pin("rival", "payer", ours).pin("agent", "agent").want(refused)
	newAudit(t, b).pin("rival", "payer", ours).pin("agent", "agent", ours).want()
}

func TestReportingATheftHidesNoOmission(t *testing.T) {
	t.Parallel()
	b := sample(t)
	status := b.Tokens(statuses)[0]
	b.Remove(statuses)
	b.Relist()
	a := newAudit(t, b).stamp("14:00:00").lose("agreements", "15:00:00")
	kept := new(verify.KeptRecords)
	must(0, kept.Add(t.Context(), "kept.jsonl", strings.NewReader(status)))
	_, err := verifyFiles(t, a.files, a.roots, verify.Options{Stamps: verify.StampsOf(a.stamps...), KeptRecords: kept})
	faults, _ := errors.AsType[verify.Faults](err)
	if len(faults) != 1 || faults[0].Code != verify.OmittedRecord || !strings.Contains(faults[0].Message, "a thief could have made it") {
		t.Errorf("got %v", err)
	}
}
