package service

import (
	"bytes"
	"fmt"
	"io"
	"regexp"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/files"
)

// secrets match the files that lie beside the terms, and could be named in their place by mistake.
var secrets = []struct {
	what  string
	marks *regexp.Regexp
}{
	{"a private key", regexp.MustCompile(`(?s)-----BEGIN [A-Z0-9 ]*PRIVATE KEY|"kty"\s*:.*"d"\s*:|"d"\s*:.*"kty"\s*:`)},
	{"a credential", regexp.MustCompile(`"format"\s*:\s*"odexa-credential-`)},
	{"a database", regexp.MustCompile(`^SQLite format 3\x00`)},
}

// checkTerms refuses terms that are empty, too long, or hold a secret. They are served to anyone, and stay in the store
// for good.
func checkTerms(terms []byte) error {
	if len(terms) == 0 || len(terms) > wire.MaxFileBytes {
		return fmt.Errorf("the terms must have from 1 byte to 1 MiB, not %d bytes", len(terms))
	}
	text, err := io.ReadAll(files.Text(bytes.NewReader(terms)))
	for _, secret := range secrets {
		if secret.marks.Match(text) {
			return fmt.Errorf(
				"the terms hold %s, and terms are published to anyone; give the text that agents agree to", secret.what)
		}
	}
	return err
}
