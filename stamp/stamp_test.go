package stamp_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/odexaevidence/odexa-evidence/internal/authority/localtsa"
	"github.com/odexaevidence/odexa-evidence/stamp"
	"github.com/odexaevidence/odexa-evidence/trust"
)

func pinnedAuthority(t *testing.T) (*localtsa.Authority, *trust.Roots) {
	authority, err := localtsa.New("test")
	if err != nil {
		t.Fatal(err)
	}
	roots, err := new(trust.Roots).With(func(editor *trust.Editor) error {
		_, err := editor.PinTimestampAuthority(authority.Certificate())
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return authority, roots
}

func TestManyManifestsTakeOneSmallRequest(t *testing.T) {
	authority, roots := pinnedAuthority(t)
	const digestAndNonce = 100
	server := httptest.NewServer(http.MaxBytesHandler(authority, digestAndNonce))
	defer server.Close()
	manifests := make([][]byte, 20_000)
	for i := range manifests {
		manifests[i] = fmt.Append(nil, i)
	}
	batch, err := stamp.Manifests(t.Context(), stamp.Authority{URL: server.URL}, roots, manifests)
	if err != nil || batch.Authority != "test" || authority.Requests() != 1 {
		t.Errorf("%v, after %d requests", err, authority.Requests())
	}
}

func TestAStalledReplyEndsWithTheContext(t *testing.T) {
	_, roots := pinnedAuthority(t)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		io.Copy(io.Discard, r.Body)
		http.NewResponseController(w).Flush()
		cancel()
		<-r.Context().Done()
	}))
	defer server.Close()
	if _, err := stamp.Manifests(ctx, stamp.Authority{URL: server.URL}, roots, [][]byte{{1}}); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func TestAnAuthorityPrintsNoSecret(t *testing.T) {
	authority := stamp.Authority{URL: "https://user:secret@tsa.example/?token=secret", Password: "secret"}
	var output strings.Builder
	fmt.Fprintf(&output, "%v %+v %#v", authority, authority, &authority)
	slog.New(slog.NewJSONHandler(&output, nil)).Info("", "authority", authority)
	json.NewEncoder(&output).Encode(stamp.Authority{Password: "secret"})
	if text := output.String(); strings.Contains(text, "secret") || !strings.Contains(text, "tsa.example") {
		t.Errorf("got %s", text)
	}
}
