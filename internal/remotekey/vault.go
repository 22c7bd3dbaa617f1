package remotekey

import (
	"bytes"
	"context"
	"crypto"
	"crypto/ecdsa"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"regexp"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/odexaevidence/odexa-evidence/internal/authority"
	"github.com/odexaevidence/odexa-evidence/internal/authority/address"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/es256"
)

const maxVaultReply = 4 << 20

// vaultName is what Vault allows in a key's name.
var vaultName = regexp.MustCompile(`^\w([\w.-]*\w)?$`)

// vaultKey is one version of a key in Vault's Transit engine.
type vaultKey struct {
	client  *http.Client
	address *url.URL
	token   string
	name    string
	// version stays the one that was newest at the start, since only its public half is known.
	version int
	public  *ecdsa.PublicKey
}

func openVault(ctx context.Context, name string) (crypto.Signer, error) {
	k := &vaultKey{name: name, token: strings.TrimSpace(os.Getenv("VAULT_TOKEN"))}
	if !vaultName.MatchString(name) || name == k.token {
		return nil, errors.New("hashivault:// takes the bare name of a key under transit/; " +
			"the server goes in $VAULT_ADDR, and the token in $VAULT_TOKEN")
	}
	var err error
	k.address, err = vaultAddress(os.Getenv("VAULT_ADDR"))
	if err != nil {
		return nil, err
	}
	k.client, err = authority.NewClient(os.Getenv("VAULT_CACERT"))
	if err != nil {
		return nil, fmt.Errorf("$VAULT_CACERT: %w", err)
	}
	// A redirect would take the token with it.
	k.client.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	if err := k.readPublic(ctx); err != nil {
		return nil, k.explain(err)
	}
	return k, nil
}

// vaultAddress never repeats the address, which may be a misplaced secret.
func vaultAddress(text string) (*url.URL, error) {
	parsed, err := url.Parse(strings.TrimSpace(text))
	switch {
	case err != nil || parsed.Host == "" || parsed.Scheme != "https" && parsed.Scheme != "http" ||
		parsed.User != nil || parsed.RawQuery != "":
		return nil, errors.New("a hashivault:// key needs $VAULT_ADDR, in the form https://vault.example:8200")
	case parsed.Scheme == "http" && !address.IsLoopback(parsed.Hostname()):
		return nil, errors.New("$VAULT_ADDR must be https unless it is on loopback, or the token would travel unencrypted")
	}
	return parsed, nil
}

func (k *vaultKey) readPublic(ctx context.Context) error {
	var key struct {
		Type     string                    `json:"type"`
		Latest   int                       `json:"latest_version"`
		Versions map[string]jsontext.Value `json:"keys"` // their form depends on the type
	}
	if err := k.call(ctx, http.MethodGet, "keys", nil, &key); err != nil {
		return err
	}
	if key.Type != "ecdsa-p256" {
		return fmt.Errorf("its type is %q, and ES256 needs ecdsa-p256", key.Type)
	}
	var latest struct {
		PEM string `json:"public_key"`
	}
	errUnreadable := errors.New("the answer holds no P-256 public key")
	err := json.Unmarshal(key.Versions[strconv.Itoa(key.Latest)], &latest)
	block, _ := pem.Decode([]byte(latest.PEM))
	if err != nil || block == nil {
		return errUnreadable
	}
	parsed, _ := x509.ParsePKIXPublicKey(block.Bytes)
	k.version = key.Latest
	k.public, _ = parsed.(*ecdsa.PublicKey)
	if _, err := es256.PointOf(k.public); err != nil {
		return errUnreadable
	}
	return nil
}

func (k *vaultKey) Public() crypto.PublicKey { return k.public }

func (k *vaultKey) Sign(_ io.Reader, digest []byte, options crypto.SignerOpts) ([]byte, error) {
	if options.HashFunc() != crypto.SHA256 {
		return nil, errors.New("a P-256 key in Vault signs SHA-256 digests")
	}
	request, err := json.Marshal(struct {
		Input     []byte `json:"input"`
		Prehashed bool   `json:"prehashed"`
		Version   int    `json:"key_version"`
	}{digest, true, k.version})
	if err != nil {
		return nil, err
	}
	var signed struct {
		Signature string `json:"signature"` // vault:vVERSION:BASE64
	}
	if err := k.call(context.Background(), http.MethodPost, "sign", request, &signed); err != nil {
		return nil, k.explain(err)
	}
	der, err := base64.StdEncoding.DecodeString(strings.TrimPrefix(signed.Signature, fmt.Sprintf("vault:v%d:", k.version)))
	if err != nil {
		return nil, k.explain(errors.New("the answer holds no signature by that version of the key"))
	}
	return der, nil
}

// call makes one request about the key, and decodes the data of its answer.
func (k *vaultKey) call(ctx context.Context, method, operation string, body []byte, data any) error {
	ctx, cancel := context.WithTimeoutCause(ctx, es256.SignerTimeout, es256.ErrSlowSigner)
	defer cancel()
	target := k.address.JoinPath("v1/transit", operation, k.name).String()
	request, err := http.NewRequestWithContext(ctx, method, target, bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("X-Vault-Request", "true")
	// Vault Proxy adds a token of its own to a request that has none.
	if k.token != "" {
		request.Header.Set("X-Vault-Token", k.token)
	}
	response, err := k.client.Do(request)
	if _, unknown := errors.AsType[x509.UnknownAuthorityError](err); unknown {
		return errors.New("its certificate is from an unknown authority; name that with $VAULT_CACERT")
	} else if err != nil {
		return errors.Unwrap(err) // explain names the server
	}
	defer response.Body.Close()
	text, err := io.ReadAll(io.LimitReader(response.Body, maxVaultReply))
	if err != nil {
		return err
	}
	reply := struct {
		Data   any      `json:"data"`
		Errors []string `json:"errors"`
	}{Data: data}
	err = json.Unmarshal(text, &reply)
	if response.StatusCode != http.StatusOK {
		return k.refusal(response.StatusCode, strings.Join(reply.Errors, "; "))
	}
	if err != nil {
		return errors.New("the answer is not the JSON that Vault sends")
	}
	return nil
}

func (k *vaultKey) refusal(status int, reason string) error {
	message := fmt.Sprintf("the server answered %d %s", status, http.StatusText(status))
	if k.token != "" {
		reason = strings.ReplaceAll(reason, k.token, "…")
	}
	if reason != "" {
		message += fmt.Sprintf(", saying %.300q", strings.Join(strings.Fields(reason), " "))
	}
	switch status {
	case http.StatusForbidden:
		message += "; $VAULT_TOKEN must be current, and allow read on transit/keys/NAME and update on transit/sign/NAME"
	case http.StatusNotFound:
		message += "; make the key with `vault write transit/keys/NAME type=ecdsa-p256`"
	}
	return errors.New(message)
}

// explain says which key failed.
func (k *vaultKey) explain(err error) error {
	return fmt.Errorf("key %s in the Vault at %s: %w", k.name, k.address.Host, err)
}
