//go:build unix

package main

import (
	"net/http/httptest"
	"path/filepath"

	"github.com/odexaevidence/odexa-evidence/internal/authority/localtsa"
	"github.com/odexaevidence/odexa-evidence/trust"
)

// startAuthority starts a timestamp authority on loopback. It returns a copy of a portfolio's trust file that pins it.
func startAuthority(portfolioDir string) (server *httptest.Server, trustFile string) {
	authority := must(localtsa.New("bench"))
	trustFile = filepath.Join(portfolioDir, "stamping-trust.json")
	copyFile(filepath.Join(portfolioDir, "trust.json"), trustFile)
	check(trust.Edit(trustFile, func(editor *trust.Editor) error {
		_, err := editor.PinTimestampAuthority(authority.Certificate())
		return err
	}))
	return httptest.NewServer(authority), trustFile
}
