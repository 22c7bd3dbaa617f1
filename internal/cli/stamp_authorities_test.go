package cli

import (
	"cmp"
	"fmt"
	"strings"
	"testing"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

const nistKey = "ec -pkeyopt ec_paramgen_curve:P-256"

// opensslChain is a root, an intermediate and a signer. An empty key is [nistKey].
type opensslChain struct {
	rootKey, caKey, signerKey string
	caExtension, extension    string
	signing                   string // options for the intermediate's signature on the signer
}

// stampedDesk has reply.tsr over inbox/first, which OpenSSL finds sound.
func stampedDesk(t *testing.T, c opensslChain) *desk {
	d := newDesk(t, "bash", "openssl")
	d.putInbox()
	d.put(wire.ManifestPath, manifestOf(d, "inbox/first.odexa.tar.zst"))
	d.put("tsa.cnf", fmt.Sprintf(opensslAuthority, "sha256", "sha256")+c.extension+
		"\n[ca]\nbasicConstraints = critical, CA:TRUE\n"+c.caExtension+"\n")
	d.shell(0, "Verification: OK", `set -e; echo 01 > serial
		openssl req -x509 -newkey `+cmp.Or(c.rootKey, nistKey)+` -nodes -subj /CN=root -keyout root.key -out root.pem
		openssl req -newkey `+cmp.Or(c.caKey, nistKey)+` -nodes -subj /CN=ca -keyout ca.key -out ca.csr
		openssl x509 -req -in ca.csr -CA root.pem -CAkey root.key -set_serial 2 -extfile tsa.cnf -extensions ca -out ca.pem
		openssl req -newkey `+cmp.Or(c.signerKey, nistKey)+` -nodes -subj /CN=signer -keyout tsa.key -out tsa.csr
		openssl x509 -req -in tsa.csr -CA ca.pem -CAkey ca.key -set_serial 3 -extfile tsa.cnf -extensions leaf -out tsa.pem `+c.signing+`
		openssl ts -query -data manifest.jws -sha256 -cert -out query.tsq
		openssl ts -reply -config tsa.cnf -chain ca.pem -queryfile query.tsq -out reply.tsr
		openssl ts -verify -queryfile query.tsq -in reply.tsr -CAfile root.pem -ignore_critical`)
	return d
}

func (d *desk) verifyStamp(code int, pattern, stamp string) string {
	return d.run(code, pattern, "verify", "inbox/first.odexa.tar.zst", "--stamp", stamp, "--json")
}

const stamped, unstamped = `"stamped_at":"2`, `"stamped_at":null`

func TestAStampThatCannotBeCheckedSaysWhyAndTheWayRound(t *testing.T) {
	const (
		pss         = "rsa-pss -pkeyopt rsa_keygen_bits:1024"
		bigExponent = "rsa:1024 -pkeyopt rsa_keygen_pubexp:4294967297"
		brainpool   = "ec -pkeyopt ec_paramgen_curve:brainpoolP256r1"
		unknown     = "2.999.2 = critical, DER:3000"
		pinSigner   = "signer's own certificate"
		another     = "another authority"
	)
	for name, c := range map[string]struct {
		chain         opensslChain
		cause, advice string
	}{
		"PSS root":            {opensslChain{rootKey: pss}, "of root has a key .* RSASSA-PSS", pinSigner},
		"PSS intermediate":    {opensslChain{caKey: pss}, "of ca has a key .* RSASSA-PSS", pinSigner},
		"PSS signature":       {opensslChain{caKey: "rsa:1024", signing: "-sigopt rsa_padding_mode:pss -sigopt rsa_pss_saltlen:20"}, "RSASSA-PSS with a salt", pinSigner},
		"SHA-1 signature":     {opensslChain{signing: "-sha1"}, "SHA1", pinSigner},
		"exponent of a CA":    {opensslChain{caKey: bigExponent}, "of ca has an RSA exponent", pinSigner},
		"curve of a CA":       {opensslChain{caKey: brainpool}, "unsupported elliptic curve", pinSigner},
		"extension of a CA":   {opensslChain{caExtension: unknown}, "2.999.2", pinSigner},
		"exponent of its own": {opensslChain{signerKey: bigExponent}, "RSA exponent", another},
		"curve of its own":    {opensslChain{signerKey: brainpool}, "unsupported elliptic curve", another},
		"extension, its own":  {opensslChain{extension: unknown}, "2.999.2", another},
	} {
		t.Run(name, func(t *testing.T) {
			d := stampedDesk(t, c.chain)
			if warned := strings.Contains(d.run(0, "root", "trust", "tsa", "root.pem"), pinSigner); warned != (c.chain.rootKey != "") {
				t.Errorf("warned of the root: %v", warned)
			}
			d.run(0, c.cause+".*"+c.advice, "verify", "inbox/first.odexa.tar.zst", "--stamp", "reply.tsr")
			d.verifyStamp(0, unstamped, "reply.tsr")
			if c.advice == pinSigner {
				d.run(0, "signer", "trust", "tsa", "tsa.pem")
				d.verifyStamp(0, stamped, "reply.tsr")
			}
		})
	}
}

func TestAStrangersStampHasNoValidPathWhateverItsKeys(t *testing.T) {
	d := stampedDesk(t, opensslChain{signing: "-sha1"})
	d.shell(0, "", "openssl req -x509 -newkey "+nistKey+" -nodes -subj /CN=other -keyout other.key -out other.pem")
	d.run(0, "other", "trust", "tsa", "other.pem")
	d.run(0, "no valid path", "verify", "inbox/first.odexa.tar.zst", "--stamp", "reply.tsr")
}

func TestAStampMayHaveCriticalQCStatements(t *testing.T) {
	const qcStatements = "1.3.6.1.5.5.7.1.3 = critical, DER:300A3008060604008E460101"
	d := stampedDesk(t, opensslChain{caExtension: qcStatements, extension: qcStatements})
	for _, certificate := range []string{"root.pem", "ca.pem", "tsa.pem"} {
		d.run(0, "pinned", "trust", "tsa", certificate)
		d.verifyStamp(0, stamped, "reply.tsr")
		d.run(0, "unpinned", "trust", "tsa", "--unpin", certificate)
	}
}

func TestAStampInBERPassesOnceReencodedAsAdvised(t *testing.T) {
	d := stampedDesk(t, opensslChain{})
	d.run(0, "root", "trust", "tsa", "root.pem")
	d.shell(0, "", "openssl ts -reply -in reply.tsr -token_out -out token.der")
	for name, options := range map[string]string{"reply.tsr": "", "token.der": " -token_in -token_out"} {
		d.put("OLD", "\x30\x80"+d.get(name)[4:]+"\x00\x00")
		d.verifyStamp(1, "BER.*openssl ts -reply -in OLD -out NEW", "OLD")
		d.shell(0, "", "openssl ts -reply -in OLD -out NEW"+options)
		d.verifyStamp(0, stamped, "NEW")
	}
}

func TestAChainOfAnotherFormForStampsIsRefusedWithItsCause(t *testing.T) {
	d := stampedDesk(t, opensslChain{})
	d.put("both.pem", d.get("root.pem")+d.get("ca.pem"))
	d.put("joined", strings.TrimSpace(d.get("root.pem"))+d.get("ca.pem"))
	d.put("cr", strings.ReplaceAll(d.get("both.pem"), "\n", "\r"))
	d.shell(0, "", `openssl crl2pkcs7 -nocrl -certfile both.pem -out text
		openssl crl2pkcs7 -nocrl -certfile both.pem -outform DER -out binary`)
	for name, cause := range map[string]string{"text": "PKCS #7", "binary": "PKCS #7", "joined": "line end", "cr": "line end"} {
		d.run(2, cause, "trust", "tsa", name)
	}
}
