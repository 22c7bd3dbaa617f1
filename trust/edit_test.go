package trust

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

const sampleOfFormat2 = "../fixtures/dated/agent-key-lost-after-stamp.trust.json"

func TestEditsThroughALinkLoseNothingAndKeepTheMode(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("needs links and modes")
	}
	path := saved(t, contentsOf(t, sample))
	link := filepath.Join(t.TempDir(), "link.json")
	if err := errors.Join(os.Chmod(path, 0o640), os.Symlink(path, link)); err != nil {
		t.Fatal(err)
	}
	const edits = 20
	var all sync.WaitGroup
	for key := range byte(edits) {
		all.Go(func() {
			if err := revoke([]string{path, link}[key%2], key); err != nil {
				t.Error(err)
			}
		})
	}
	all.Wait()
	roots, err := Load(path)
	if err != nil || len(roots.List().RevokedKeys) != edits {
		t.Fatalf("%v, or a revocation was lost:\n%s", err, contentsOf(t, path))
	}
	if info, err := os.Stat(path); err != nil || info.Mode().Perm() != 0o640 {
		t.Errorf("the mode changed, or %v", err)
	}
	if target, _ := os.Readlink(link); target != path {
		t.Error("the link was replaced")
	}
}

func TestTheNewerFormatIsWrittenOnlyWhileItIsNeeded(t *testing.T) {
	path := saved(t, contentsOf(t, sample))
	key := wire.Bytes32{1}.String()
	for _, step := range []struct {
		format string
		change func(*Editor) (bool, error)
	}{
		{"odexa-trust-2", func(e *Editor) (bool, error) { return e.RevokeSince(key, time.Unix(1, 0)) }},
		{"odexa-trust-1", func(e *Editor) (bool, error) { return e.Unrevoke(key) }},
		{"odexa-trust-1", func(e *Editor) (bool, error) { return e.Revoke(key) }},
	} {
		err := Edit(path, func(e *Editor) error {
			_, err := step.change(e)
			return err
		})
		if text := contentsOf(t, path); err != nil || !strings.Contains(text, step.format) {
			t.Errorf("want %s: %v\n%s", step.format, err, text)
		}
	}
}

func TestANewMemberUnderTheOldNameIsRefused(t *testing.T) {
	for _, path := range []string{sampleOfFormat2, "../fixtures/dated/pinned-for-the-principal.trust.json"} {
		_, err := Parse([]byte(strings.Replace(contentsOf(t, path), "odexa-trust-2", "odexa-trust-1", 1)))
		if err == nil || !strings.Contains(err.Error(), `needs the format "odexa-trust-2"`) {
			t.Errorf("%s: %v", path, err)
		}
	}
	text := contentsOf(t, "../fixtures/rules/renewed-in-time.trust.json")
	_, err := Parse([]byte(strings.Replace(text, "odexa-trust-3", "odexa-trust-2", 1)))
	if err == nil || !strings.Contains(err.Error(), `needs the format "odexa-trust-3"`) {
		t.Errorf("compromised_authorities under odexa-trust-2: %v", err)
	}
}

func TestOfARepeatedCompromiseTheEarliestCounts(t *testing.T) {
	var entries []string
	for _, day := range []string{"02", "01", "03"} {
		entries = append(entries, `{"thumbprint":"`+wire.Bytes32{1}.String()+`","since":"2026-03-`+day+`T00:00:00Z"}`)
	}
	roots, err := Parse([]byte(`{"format":"odexa-trust-2","origins":[],"compromised_keys":[` + strings.Join(entries, ",") + `]}`))
	if err != nil {
		t.Fatal(err)
	}
	if keys := roots.List().CompromisedKeys; len(keys) != 1 || keys[0].Since.Day() != 1 {
		t.Errorf("got %+v", keys)
	}
}

func TestAPartysPrincipalsOutliveTheKeyThatListedThem(t *testing.T) {
	roots, err := Load("../fixtures/dated/pinned-for-the-principal.trust.json")
	if err != nil {
		t.Fatal(err)
	}
	origin := roots.List().Origins[0]
	old := origin.Parties[slices.IndexFunc(origin.Parties, func(p Party) bool { return p.PrincipalIDs != nil })]
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		t.Fatal(err)
	}
	rotated, err := roots.With(func(e *Editor) error {
		_, pinErr := e.PinParty(origin.Origin, old.PartyID, &key.PublicKey)
		_, unpinErr := e.UnpinParty(origin.Origin, old.PartyID, old.Thumbprint)
		return errors.Join(pinErr, unpinErr)
	})
	if err != nil {
		t.Fatal(err)
	}
	pins := slices.DeleteFunc(rotated.List().Origins[0].Parties, func(p Party) bool { return p.PartyID != old.PartyID })
	if len(pins) != 1 || pins[0].Thumbprint == old.Thumbprint || !slices.Equal(pins[0].PrincipalIDs, old.PrincipalIDs) {
		t.Errorf("%+v became %+v", old, pins)
	}
}
