//go:build unix

package main

import (
	"net/http/httptest"
	"path/filepath"

	"github.com/odexaevidence/odexa-evidence/internal/authority/localtsa"
	"github.com/odexaevidence/odexa-evidence/trust"
)

// timestampServer is a timestamp authority on loopback.
type timestampServer struct {
	*httptest.Server
	*localtsa.Authority
	trustFile string // a portfolio's, with the authority pinned too
}

func startAuthority(portfolioDir string) timestampServer {
	server := timestampServer{
		Authority: must(localtsa.New("bench")), trustFile: filepath.Join(portfolioDir, "stamping-trust.json"),
	}
	copyFile(filepath.Join(portfolioDir, "trust.json"), server.trustFile)
	check(trust.Edit(server.trustFile, func(editor *trust.Editor) error {
		_, err := editor.PinTimestampAuthority(server.Authority.Certificate())
		return err
	}))
	server.Server = httptest.NewServer(server.Authority)
	return server
}
