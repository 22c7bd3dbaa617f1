package stamp_test

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"errors"
	"testing"

	"github.com/digitorus/timestamp"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/rules"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/stamp"
)

type holder struct {
	*x509.Certificate
	key *ecdsa.PrivateKey
}

// issue makes a root if issuer is nil.
func issue(name string, isCA bool, issuer *holder) *holder {
	h := &holder{key: must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader)), Certificate: &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, NotBefore: hour(-1).Std(), NotAfter: hour(1).Std(),
		IsCA: isCA, BasicConstraintsValid: true,
	}}
	if !isCA {
		usage := must(asn1.Marshal([]asn1.ObjectIdentifier{{1, 3, 6, 1, 5, 5, 7, 3, 8}}))
		h.ExtraExtensions = []pkix.Extension{{Id: asn1.ObjectIdentifier{2, 5, 29, 37}, Critical: true, Value: usage}}
	}
	if issuer == nil {
		issuer = h
	}
	der := must(x509.CreateCertificate(rand.Reader, h.Certificate, issuer.Certificate, h.key.Public(), issuer.key))
	return &holder{must(x509.ParseCertificate(der)), h.key}
}

// token carries the signer's certificate and those of its issuers.
func (h *holder) token(hash crypto.Hash, issuers ...*x509.Certificate) []byte {
	granted := timestamp.Timestamp{
		HashAlgorithm: hash, HashedMessage: make([]byte, hash.Size()), Time: noon, Policy: asn1.ObjectIdentifier{2, 999},
		AddTSACertificate: true, Certificates: issuers,
	}
	return must(stamp.Parse(must(granted.CreateResponseWithOpts(h.Certificate, h.key, crypto.SHA256)))).Token()
}

func TestATheftReachesAsFarAsTheFirstPinnedCertificate(t *testing.T) {
	root := issue("root", true, nil)
	middle := issue("middle", true, root)
	signer, sibling := issue("signer", false, middle), issue("sibling", false, middle)
	token := signer.token(crypto.SHA256, middle.Certificate, root.Certificate)
	for _, c := range []struct {
		pinned  []*holder
		stolen  *holder
		trusted bool
	}{
		{[]*holder{root}, root, false},
		{[]*holder{root}, middle, false},
		{[]*holder{root}, signer, false},
		{[]*holder{root}, sibling, true},
		{[]*holder{root, middle}, root, true},
		{[]*holder{root, middle}, middle, false},
		{[]*holder{root, signer}, middle, true},
	} {
		anchors := &rules.Anchors{CompromisedAuthorities: []rules.CompromisedAuthority{{Certificate: c.stolen.Raw}}}
		for _, pinned := range c.pinned {
			anchors.TimestampAuthorities = append(anchors.TimestampAuthorities, pinned.Raw)
		}
		if got := must(stamp.NewChecker(anchors).CheckToken(token)); got.Trusted != c.trusted {
			t.Errorf("with %s pinned and %s stolen: trusted %t; %s",
				c.pinned[len(c.pinned)-1].Subject, c.stolen.Subject, got.Trusted, got.Distrust)
		}
	}
}

func TestAChainUnderAnotherHashIsNotRenewed(t *testing.T) {
	if _, err := (stamp.Chain{issue("signer", false, nil).token(crypto.SHA512)}).Leaf(); !errors.Is(err, stamp.ErrOtherHash) {
		t.Errorf("got %v", err)
	}
}
