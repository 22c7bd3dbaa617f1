package serving

import (
	"crypto/ed25519"
	"crypto/x509"
	"encoding/pem"
	"math/big"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestAServersChainIsTakenWholeOrNotAtAll(t *testing.T) {
	key := ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))
	encode := func(kind string) func([]byte, error) string {
		return func(der []byte, err error) string {
			if err != nil {
				t.Fatal(err)
			}
			return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}))
		}
	}
	template := &x509.Certificate{SerialNumber: big.NewInt(1)}
	one := encode("CERTIFICATE")(x509.CreateCertificate(nil, template, template, key.Public(), key))
	private := encode("PRIVATE KEY")(x509.MarshalPKCS8PrivateKey(key))
	path := filepath.Join(t.TempDir(), "server.pem")
	for text, isWhole := range map[string]bool{
		"\uFEFF" + one + "\uFEFF" + one + "\uFEFF" + private: true,
		private + one + strings.ReplaceAll(one, "\n", " "):   false,
	} {
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		got, err := loadCertificate(path, path)
		if (err == nil) != isWhole || isWhole && len(got.Certificate) != 2 {
			t.Errorf("whole is %v, and the error is %v", isWhole, err)
		}
	}
}
