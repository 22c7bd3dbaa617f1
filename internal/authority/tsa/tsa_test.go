package tsa

import (
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
)

func TestAPasswordGoesUnencryptedToLoopbackOnly(t *testing.T) {
	for authority, allowed := range map[Authority]bool{
		{URL: "http://tsa.example"}:                                     true,
		{URL: "https://u:hunter2@tsa.example"}:                          true,
		{URL: "http://u:hunter2@127.0.0.1:318"}:                         true,
		{URL: "http://u@[::1]:318", Password: "hunter2"}:                true,
		{URL: "http://u@LocalHost", Password: "hunter2"}:                true,
		{URL: "http://u:hunter2@tsa.example"}:                           false,
		{URL: "HTTP://tsa.example", Password: "hunter2"}:                false,
		{URL: "http://u@192.0.2.1", Password: "hunter2"}:                false,
		{URL: "http://u@localhost.tsa.example", Password: "hunter2"}:    false,
		{URL: "http://127.0.0.1@tsa.example/path", Password: "hunter2"}: false,
	} {
		_, err := authority.Address()
		if (err == nil) != allowed || err != nil && strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s gives %v", authority.URL, err)
		}
	}
}

func TestAPlainPasswordReachesNoProxyAndFollowsNoRedirect(t *testing.T) {
	other := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		t.Errorf("another server got the request for %s", r.URL)
	}))
	defer other.Close()
	server := httptest.NewServer(http.RedirectHandler(other.URL, http.StatusTemporaryRedirect))
	defer server.Close()
	proxy := func(*http.Request) (*url.URL, error) { return url.Parse(other.URL) }
	client := &http.Client{Transport: &http.Transport{Proxy: proxy}}
	authority := Authority{URL: server.URL, Client: client, Password: "hunter2"}
	address, err := authority.Address()
	if err != nil {
		t.Fatal(err)
	}
	if _, err := authority.post(t.Context(), address, nil); err == nil || !strings.Contains(err.Error(), "not followed") {
		t.Errorf("got %v", err)
	}
}
