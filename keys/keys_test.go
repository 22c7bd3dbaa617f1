package keys_test

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"strings"
	"testing"

	"golang.org/x/crypto/ssh/agent"

	"github.com/odexaevidence/odexa-evidence/internal/testutil/signertest"
	"github.com/odexaevidence/odexa-evidence/keys"
)

func TestAnAgentsKeySaysWhyItCannotSignAndRecovers(t *testing.T) {
	private, _ := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	socket, keyring := signertest.Agent(t, private)
	t.Setenv("SSH_AUTH_SOCK", socket)
	key, err := keys.Open(t.Context(), "ssh-agent:")
	if err != nil {
		t.Fatal(err)
	}
	sign := func(bytes int, complaint string) {
		t.Helper()
		_, err := crypto.SignMessage(key, nil, make([]byte, bytes), crypto.SHA256)
		if (err == nil) != (complaint == "") || err != nil && !strings.Contains(err.Error(), complaint) {
			t.Errorf("%d bytes gave %v, want %q", bytes, err, complaint)
		}
	}
	sign(255<<10+1, "an ssh-agent takes at most 255 KiB")
	keyring.RemoveAll()
	sign(1, "whether it still holds SHA256:")
	keyring.Add(agent.AddedKey{PrivateKey: private})
	sign(255<<10, "")
}
