package remotekey

import (
	"context"
	"crypto"
	"encoding/asn1"
	"errors"
	"fmt"
	"io"
	"math/big"
	"net"
	"os"
	"strings"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/es256"
)

// maxAgentMessage leaves room for the rest of a request. OpenSSH's agent hangs up on one of over 256 KiB.
const maxAgentMessage = 255 << 10

// agentKey is a key of an ssh-agent, which hashes each message itself.
type agentKey struct {
	socket string
	listed ssh.PublicKey
	public crypto.PublicKey
}

var _ crypto.MessageSigner = (*agentKey)(nil)

func openAgent(ctx context.Context, fingerprint string) (crypto.Signer, error) {
	k := &agentKey{socket: os.Getenv("SSH_AUTH_SOCK")}
	if k.socket == "" {
		return nil, errors.New("an ssh-agent key needs $SSH_AUTH_SOCK, which names the agent's socket")
	}
	var held []*agent.Key
	err := k.ask(ctx, func(a agent.Agent) (err error) {
		held, err = a.List()
		return err
	})
	if err != nil {
		return nil, err
	}
	chosen, err := choose(held, fingerprint)
	if err != nil {
		return nil, fmt.Errorf("the ssh-agent at %s %w", k.socket, err)
	}
	k.listed, err = ssh.ParsePublicKey(chosen.Blob)
	if err != nil {
		return nil, fmt.Errorf("the ssh-agent at %s lists a key that cannot be read: %w", k.socket, err)
	}
	k.public = k.listed.(ssh.CryptoPublicKey).CryptoPublicKey()
	return k, nil
}

// choose returns the P-256 key with a fingerprint, or the only one if that is empty.
func choose(held []*agent.Key, fingerprint string) (*agent.Key, error) {
	var usable []*agent.Key
	var names []string
	for _, key := range held {
		if key.Type() != ssh.KeyAlgoECDSA256 {
			continue
		}
		own := ssh.FingerprintSHA256(key)
		if own == fingerprint || own == "SHA256:"+fingerprint {
			return key, nil
		}
		usable, names = append(usable, key), append(names, agentPrefix+own)
	}
	switch {
	case len(usable) == 0:
		return nil, errors.New("holds no P-256 key, or is locked; add a token's keys with `ssh-add -s LIBRARY`")
	case fingerprint != "":
		return nil, fmt.Errorf("holds no P-256 key with that fingerprint; it has %s", strings.Join(names, ", "))
	case len(usable) > 1:
		return nil, fmt.Errorf("holds %d P-256 keys; name one of %s", len(usable), strings.Join(names, ", "))
	}
	return usable[0], nil
}

// ask makes one request, on a connection of its own.
func (k *agentKey) ask(ctx context.Context, request func(agent.Agent) error) error {
	ctx, cancel := context.WithTimeoutCause(ctx, es256.SignerTimeout, es256.ErrSlowSigner)
	defer cancel()
	connection, err := new(net.Dialer).DialContext(ctx, "unix", k.socket)
	if err != nil {
		return fmt.Errorf("cannot reach the ssh-agent: %w", err)
	}
	defer connection.Close()
	context.AfterFunc(ctx, func() { connection.Close() })
	err = request(agent.NewClient(connection))
	if err == nil {
		return nil
	}
	if ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	return fmt.Errorf("the ssh-agent at %s: %w", k.socket, err)
}

func (k *agentKey) Public() crypto.PublicKey { return k.public }

func (k *agentKey) Sign(io.Reader, []byte, crypto.SignerOpts) ([]byte, error) {
	return nil, errors.New("an ssh-agent signs messages, not digests; use crypto.SignMessage")
}

func (k *agentKey) SignMessage(_ io.Reader, message []byte, options crypto.SignerOpts) ([]byte, error) {
	if options.HashFunc() != crypto.SHA256 {
		return nil, errors.New("an ssh-agent signs with SHA-256 under a P-256 key")
	}
	if len(message) > maxAgentMessage {
		return nil, fmt.Errorf("the message has %d bytes, and an ssh-agent takes at most 255 KiB; "+
			"a key in Vault has no such limit", len(message))
	}
	var signature struct{ R, S *big.Int }
	err := k.ask(context.Background(), func(a agent.Agent) error {
		signed, err := a.Sign(k.listed, message)
		if err != nil {
			return fmt.Errorf("%w; `ssh-add -l` shows whether it still holds %s", err, ssh.FingerprintSHA256(k.listed))
		}
		return ssh.Unmarshal(signed.Blob, &signature)
	})
	if err != nil {
		return nil, err
	}
	return asn1.Marshal(signature)
}
