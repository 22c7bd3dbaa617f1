package gateway

import (
	"maps"
	"net/http/httputil"
	"net/netip"
	"net/url"
	"regexp"
	"strings"
)

// setForwarded tells the upstream who asked, and at which address. It removes what the client said of that.
func setForwarded(r *httputil.ProxyRequest, public *url.URL) {
	maps.DeleteFunc(r.Out.Header, func(name string, _ []string) bool {
		return forwardingHeader.MatchString(foldHeaderName(name))
	})
	// Only a proxy on this host is believed about the reader's address.
	if peer, err := netip.ParseAddrPort(r.In.RemoteAddr); err == nil && peer.Addr().IsLoopback() {
		r.Out.Header["X-Forwarded-For"] = r.In.Header["X-Forwarded-For"]
	}
	r.SetXForwarded()
	r.Out.Header.Set("X-Forwarded-Host", public.Host)
	r.Out.Header.Set("X-Forwarded-Proto", public.Scheme)
}

// forwardingHeader matches the headers in which some server expects a proxy to speak of the client.
var forwardingHeader = regexp.MustCompile(strings.Join([]string{
	`forwarded`,
	`(-|client|socket)ip(v[46])?$`, // X-Real-IP, CF-Connecting-IP, X-Azure-ClientIP
	`(remote|client|external|viewer)-addr(ess)?$`,
	`^x-(original-)?(host|port|proto|scheme)$`,
	`^(x-url-scheme|x-script-name|front-end-https)$`,
}, "|"))

var punctuation = regexp.MustCompile(`[^a-z0-9]`)

// foldHeaderName gives one name to the headers that CGI or PHP cannot tell apart, such as X-Real-IP and X_Real_IP.
func foldHeaderName(name string) string {
	return punctuation.ReplaceAllString(strings.ToLower(name), "-")
}
