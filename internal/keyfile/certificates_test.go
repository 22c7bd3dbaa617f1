package keyfile

import (
	"crypto/ed25519"
	"crypto/x509"
	"encoding/hex"
	"encoding/pem"
	"math/big"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestAFileOfCertificatesIsTakenWholeOrNotAtAll(t *testing.T) {
	key := ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))
	template := &x509.Certificate{SerialNumber: big.NewInt(1)}
	der, err := x509.CreateCertificate(nil, template, template, key.Public(), key)
	if err != nil {
		t.Fatal(err)
	}
	block := func(kind, content string) string {
		return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: []byte(content)}))
	}
	// The settings are as `openssl x509 -addtrust` and `-addreject` write them.
	trusted := func(settings string) string {
		data, _ := hex.DecodeString(settings)
		return block("TRUSTED CERTIFICATE", string(der)+string(data))
	}
	plain := block("CERTIFICATE", string(der))
	utf16 := func(text string) string { return "\xff\xfe" + strings.Join(strings.Split(text, ""), "\x00") + "\x00" }
	for name, c := range map[string]struct{ text, refusal string }{
		"two":                   {plain + plain, ""},
		"two as DER":            {string(der) + string(der), ""},
		"two with marks":        {"\uFEFF" + plain + "\uFEFF" + plain, ""},
		"with a key and a note": {plain + block("PRIVATE KEY", "x") + "# -----BEGIN CERTIFICATE-----\n" + plain, ""},
		"an older label":        {plain + block("X509 CERTIFICATE", string(der)), ""},
		"trusted":               {plain + trusted(""), ""},
		"with an alias":         {plain + trusted("30050c03747361"), ""},
		"trusted for stamps":    {plain + trusted("300c300a06082b06010505070308"), ""},
		"rejected for mail":     {plain + trusted("300ca00a06082b06010505070304"), ""},
		"trusted for mail":      {plain + trusted("300c300a06082b06010505070304"), "block 2 is marked as not trusted"},
		"rejected for stamps":   {plain + trusted("300ca00a06082b06010505070308"), "block 2 is marked as not trusted"},
		"with a chain":          {plain + block("PKCS7", "x"), `block 2 is of type "PKCS7"`},
		"with a list":           {plain + block("X509 CRL", "x"), `block 2 is of type "X509 CRL"`},
		"one is no certificate": {plain + block("CERTIFICATE", "x"), "block 2 is a certificate that cannot be read"},
		"one is cut short":      {plain + trusted("")[:100], "damaged block"},
		"one lost its start":    {plain + plain[40:], "damaged block"},
		"one is on a line":      {plain + strings.ReplaceAll(plain, "\n", " "), "damaged block"},
		"joined on one line":    {plain + strings.TrimSpace(plain) + plain, "no final line end"},
		"one has CR line ends":  {plain + strings.ReplaceAll("# second\n"+plain, "\n", "\r"), "a CR alone"},
		"two in UTF-16":         {utf16(plain) + utf16(plain), ""},
		"UTF-16 after UTF-8":    {plain + utf16(plain), "differ in encoding"},
		"UTF-8 after UTF-16":    {utf16(plain) + plain, "differ in encoding"},
		"DER and PEM":           {string(der) + "\n" + plain, "neither PEM text nor whole DER"},
		"empty":                 {"", "holds no PEM certificate"},
	} {
		path := filepath.Join(t.TempDir(), "certificates")
		if err := os.WriteFile(path, []byte(c.text), 0o666); err != nil {
			t.Fatal(err)
		}
		got, err := Certificates(path, Timestamping)
		if c.refusal == "" && len(got) != 2 || c.refusal != "" && (err == nil || !strings.Contains(err.Error(), c.refusal)) {
			t.Errorf("%s: got %d certificates and %v", name, len(got), err)
		}
	}
}
