// Package signertest has keys that are out of the reach of the code under test: behind a [crypto.Signer], in an
// ssh-agent and in a stand-in for Vault.
package signertest

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/rand"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"

	"github.com/go-json-experiment/json"
	"golang.org/x/crypto/ssh/agent"
)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Device hides keys behind signers that a test can slow down or break.
type Device struct {
	before atomic.Pointer[func(*ecdsa.PrivateKey) error]
}

// Before has hook called before each signature from now on. Its error is the signer's. nil removes it.
func (d *Device) Before(hook func(*ecdsa.PrivateKey) error) { d.before.Store(&hook) }

// Hold returns a signer for key.
func (d *Device) Hold(key *ecdsa.PrivateKey) crypto.Signer { return held{d, key} }

type held struct {
	device *Device
	key    *ecdsa.PrivateKey
}

func (h held) Public() crypto.PublicKey { return h.key.Public() }

func (h held) Sign(random io.Reader, digest []byte, options crypto.SignerOpts) ([]byte, error) {
	if hook := h.device.before.Load(); hook != nil && *hook != nil {
		if err := (*hook)(h.key); err != nil {
			return nil, err
		}
	}
	return h.key.Sign(random, digest, options)
}

// Listen serves each connection to a new Unix socket until the test ends, and returns the socket's path.
func Listen(t testing.TB, serve func(net.Conn)) string {
	// A test's own folder may have a longer path than a socket can.
	dir, err := os.MkdirTemp("", "agent")
	check(t, err)
	listener, err := net.Listen("unix", filepath.Join(dir, "socket"))
	check(t, err)
	t.Cleanup(func() { listener.Close(); os.RemoveAll(dir) })
	go func() {
		for {
			connection, err := listener.Accept()
			if err != nil {
				return
			}
			go func() { serve(connection); connection.Close() }()
		}
	}()
	return listener.Addr().String()
}

// Agent starts an ssh-agent that holds keys.
func Agent(t testing.TB, keys ...crypto.Signer) (socket string, keyring agent.Agent) {
	keyring = agent.NewKeyring()
	for _, key := range keys {
		check(t, keyring.Add(agent.AddedKey{PrivateKey: key}))
	}
	return Listen(t, func(connection net.Conn) { agent.ServeAgent(keyring, connection) }), keyring
}

// VaultToken is the one token that [Vault] takes.
const VaultToken = "hvs.test-token"

// Vault starts a server that answers as Transit does for the key "service", and returns its address and the file of its
// certificate. The key lists public as its newest version, and signs with private. "cipher" is a key of another type.
func Vault(t testing.TB, public *ecdsa.PublicKey, private *ecdsa.PrivateKey) (address, caFile string) {
	der, err := x509.MarshalPKIXPublicKey(public)
	check(t, err)
	routes := http.NewServeMux()
	routes.HandleFunc("GET /v1/transit/keys/service", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `{"data":{"type":"ecdsa-p256","latest_version":2,"keys":{"1":{},"2":{"public_key":%q}}}}`,
			pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: der}))
	})
	routes.HandleFunc("GET /v1/transit/keys/cipher", func(w http.ResponseWriter, _ *http.Request) {
		io.WriteString(w, `{"data":{"type":"aes256-gcm96","latest_version":1,"keys":{"1":1700000000}}}`)
	})
	routes.Handle("GET /v1/transit/keys/moved", http.RedirectHandler("service", http.StatusTemporaryRedirect))
	routes.HandleFunc("POST /v1/transit/sign/service", func(w http.ResponseWriter, r *http.Request) {
		var asked struct {
			Input   []byte `json:"input"`
			Version int    `json:"key_version"`
		}
		json.UnmarshalRead(r.Body, &asked)
		signature, _ := ecdsa.SignASN1(rand.Reader, private, asked.Input)
		fmt.Fprintf(w, `{"data":{"signature":"vault:v%d:%s"}}`, asked.Version, base64.StdEncoding.EncodeToString(signature))
	})
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if token := r.Header.Get("X-Vault-Token"); token != VaultToken {
			http.Error(w, fmt.Sprintf(`{"errors":["permission denied for %s"]}`, token), http.StatusForbidden)
			return
		}
		routes.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	caFile = filepath.Join(t.TempDir(), "vault.der")
	check(t, os.WriteFile(caFile, server.Certificate().Raw, 0o600))
	return server.URL, caFile
}
