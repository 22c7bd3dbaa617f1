//go:build unix

package cli

import (
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"errors"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"
	"golang.org/x/crypto/ssh"
	sshagent "golang.org/x/crypto/ssh/agent"

	"github.com/odexaevidence/odexa-evidence/internal/exchange/loopback"
	"github.com/odexaevidence/odexa-evidence/internal/testutil/signertest"
	"github.com/odexaevidence/odexa-evidence/keys"
)

// The scripts sign for the provider of fixtures/format1.
func TestKeyScripts(t *testing.T) {
	t.Parallel()
	service, serviceErr := keys.LoadPrivate("../../fixtures/format1/stores/service-test-key.pem")
	other, otherErr := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	_, edwards, edwardsErr := ed25519.GenerateKey(nil)
	if err := errors.Join(serviceErr, otherErr, edwardsErr); err != nil {
		t.Fatal(err)
	}
	listed, _ := ssh.NewPublicKey(service.Public())
	thumbprint, _ := keys.Thumbprint(&service.PublicKey)
	variables := map[string]string{
		"FINGERPRINT": ssh.FingerprintSHA256(listed), "THUMBPRINT": thumbprint, "VAULT_TOKEN": signertest.VaultToken,
	}
	variables["ONE_KEY"], _ = signertest.Agent(t, edwards, service)
	variables["TWO_KEYS"], _ = signertest.Agent(t, other, service)
	variables["NO_KEY"], _ = signertest.Agent(t, edwards)
	variables["LYING_VAULT"], _ = signertest.Vault(t, &service.PublicKey, other)
	variables["VAULT_ADDR"], variables["VAULT_CACERT"] = signertest.Vault(t, &service.PublicKey, service)

	params := scriptParams(t, "testdata/keys")
	common := params.Setup
	params.Setup = func(env *testscript.Env) error {
		for name, value := range variables {
			env.Setenv(name, value)
		}
		return common(env)
	}
	testscript.Run(t, params)
}

func TestCustodyRunDeletesWhileItsSignerIsSilent(t *testing.T) {
	t.Parallel()
	c := newCustodian(t, loopback.Options{Retention: 8 * time.Second})
	_, keyring := signertest.Agent(t, c.Service.Agent.Key)
	var silenced atomic.Int32
	socket := signertest.Listen(t, func(connection net.Conn) {
		// Until the copy is gone, a request gets no answer.
		for held, _ := filepath.Glob(c.dir + "/deal/custody/*.copy"); len(held) > 0; {
			silenced.Add(1)
			time.Sleep(50 * time.Millisecond)
			held, _ = filepath.Glob(c.dir + "/deal/custody/*.copy")
		}
		sshagent.ServeAgent(keyring, connection)
	})
	c.shell(`echo tides | custody store deal -` + acquiredNow + `
		SSH_AUTH_SOCK=` + socket + ` odexa-evidence custody run deal --credential agent.json --key ssh-agent: --ca tls.pem 2> log &
		until grep -qs acknowledged log; do kill -0 $!; sleep 0.1; done
		kill $!; wait`)
	if silenced.Load() == 0 {
		t.Error("the signer was never silent")
	}
	c.auditFinds("within")
}

// keyFile finds the key files of docs/exchange.md, private and public, where a command takes them.
var keyFile = regexp.MustCompile(`(--key |_KEY=)(\w+)\.(pem|jwk)`)

func TestTheExchangeGuideRunsWithRealSigners(t *testing.T) {
	names := os.Getenv("ODEXA_TEST_SIGNERS")
	if names == "" {
		t.Skip("needs SoftHSM and Vault: run it under scripts/with-signers")
	}
	for _, signer := range []string{"softhsm", "vault"} {
		t.Run(signer, func(t *testing.T) {
			guide := strings.ReplaceAll(readPage(t, "docs/exchange.md"), "odexa-evidence keygen --out $party.pem > $party.jwk", ":")
			g := runGuide(t, keyFile.ReplaceAllString(guide, "$1$$(cat "+filepath.Join(names, signer)+"/$2)"))
			g.printed(`^revoked since \S+, paid by invoice-1$`, `acknowledged as report 3:`,
				` sent +agreement-\w+ .* 24 bytes  acknowledged`, `^OK paid.odexa.tar.zst`)
			if made, _ := filepath.Glob(filepath.Join(g.dir, "*.jwk")); len(made) > 0 {
				t.Errorf("the guide made keys of its own: %v", made)
			}
		})
	}
}
