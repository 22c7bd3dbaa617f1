package exchange_test

import (
	"bytes"
	"path/filepath"
	"testing"

	"github.com/odexaevidence/odexa-evidence/exchange/agent"
	"github.com/odexaevidence/odexa-evidence/internal/loopback"
	"github.com/odexaevidence/odexa-evidence/internal/wire"
)

func TestEveryProfile(t *testing.T) {
	for _, profile := range wire.Profiles() {
		t.Run(profile.String(), func(t *testing.T) {
			t.Parallel()
			d, err := loopback.Start(t.Context(), t.TempDir(), loopback.Options{Profile: profile})
			if err != nil {
				t.Fatal(err)
			}
			defer d.Close()
			dir := filepath.Join(t.TempDir(), "a")
			if _, err = d.Service.Agree(t.Context(), dir); err != nil {
				t.Fatal(err)
			}
			a, err := d.Service.Client.Open(dir)
			if err != nil {
				t.Fatal(err)
			}
			var got bytes.Buffer
			if _, err := a.Fetch(t.Context(), &got); err != nil || got.String() != loopback.Content {
				t.Fatal(got.String(), err)
			}
			if _, err := a.Report(t.Context(), agent.Event{Action: "retrieve"}); err != nil {
				t.Fatal(err)
			}
			if err := d.Service.Drain(t.Context()); err != nil {
				t.Fatal(err)
			}
			if status, err := a.Status(t.Context()); err != nil || status.State != "active" {
				t.Fatal(status, err)
			}
			if status, err := a.Revoke(t.Context()); err != nil || status.State != "revoked" {
				t.Fatal(status, err)
			}
			if audit, err := d.Service.Audit(t.Context(), a); err != nil || audit.Reports.Total != 2 {
				t.Fatal(audit, err)
			}
		})
	}
}
