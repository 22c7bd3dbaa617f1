package verify_test

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/odexaevidence/odexa-evidence/bundle"
	"github.com/odexaevidence/odexa-evidence/fixtures"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/testutil/forge"
	"github.com/odexaevidence/odexa-evidence/trust"
	"github.com/odexaevidence/odexa-evidence/verify"
)

const (
	authority  = "authority/000001.json"
	payments   = "payments/000001.jsonl"
	assets     = "assets/000001.jsonl"
	statuses   = "statuses/000001.jsonl"
	admissions = "admissions/000001.jsonl"
	reports    = "reports/000001.jsonl"
)

var noon = time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func play(t *testing.T, profile string, script func(*fixtures.Provider, *fixtures.Agreement)) *forge.Bundle {
	dir := t.TempDir()
	p := must(fixtures.NewProvider(t.Context(), dir, profile, noon))
	script(p, p.Agree("a", fixtures.Terms{}))
	if err := errors.Join(p.Export("a", filepath.Join(dir, "a")), p.Close()); err != nil {
		t.Fatal(err)
	}
	return forge.Load(filepath.Join(dir, "a"))
}

// sample has every kind of record. It is agreed and paid at 12:00, admitted at
// 12:10 and 12:20, revoked at 12:30 and exported at 13:00. Its reports are a
// delivery, a write, its start, a child write and a second delivery.
func sample(t *testing.T) *forge.Bundle {
	return play(t, "storage-paid-asset", func(p *fixtures.Provider, a *fixtures.Agreement) {
		p.Wait(10 * time.Minute)
		write := a.Write("root", nil)
		a.Send(a.Deliver(), write, a.Start(write))
		p.Wait(10 * time.Minute)
		a.Send(a.Write("child", write), a.Deliver())
		p.Wait(10 * time.Minute)
		a.Revoke()
		p.Wait(30 * time.Minute)
	})
}

// trusting pins the given documents, and has more as further members of the file.
func trusting(more string, documents ...[]byte) *trust.Roots {
	var entries []string
	for _, document := range documents {
		entries = append(entries, fmt.Sprintf(`{"digest":"%s","document":"%s"}`, wire.DigestOf(document), base64.RawURLEncoding.EncodeToString(document)))
	}
	return must(trust.Parse(fmt.Appendf(nil, `{"format":"odexa-trust-1","origins":[{"origin":"https://news.example","authority":[%s]}]%s}`, strings.Join(entries, ","), more)))
}

func rootsOf(b *forge.Bundle) *trust.Roots { return trusting("", b.File(authority).Data) }

func verifyFiles(t *testing.T, files []forge.File, roots *trust.Roots, options verify.Options) (*verify.Evidence, error) {
	src := bundle.NewReader(bytes.NewReader(forge.Pack(files)))
	defer src.Close()
	return verify.Bundle(t.Context(), src, roots, options)
}

// places lists an error's faults as "code member:line".
func places(err error) []string {
	faults, ok := errors.AsType[verify.Faults](err)
	if !ok && err != nil {
		return []string{"error: " + err.Error()}
	}
	var list []string
	for _, fault := range faults {
		list = append(list, strings.TrimSpace(strings.TrimSuffix(fmt.Sprintf("%s %s:%d", fault.Code, fault.Member, fault.Line), ":0")))
	}
	return list
}

// wantFaults requires exactly these faults, in this order.
func wantFaults(t *testing.T, err error, want ...string) {
	t.Helper()
	if got := places(err); !slices.Equal(got, want) {
		t.Errorf("got  %q\nwant %q\n%v", got, want, err)
	}
}
