package gateway

import (
	"fmt"
	"html"
	"net/http"
	"strings"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/api"
)

// refuse answers with a problem document, or a browser with a short page.
func refuse(w http.ResponseWriter, r *http.Request, cause error) {
	if !isBrowser(r) {
		api.WriteRefusal(w, r, cause)
		return
	}
	status := api.NoteRefusal(w, r, cause).Status
	title := html.EscapeString(fmt.Sprintf("%d %s", status, http.StatusText(status)))
	w.Header().Set("Content-Security-Policy", "default-src 'none'")
	api.Write(w, status, "text/html; charset=utf-8", fmt.Appendf(nil, refusalPage, title, adviceFor(status)))
}

func isBrowser(r *http.Request) bool {
	return api.Bearer(r) == "" && strings.Contains(strings.ToLower(r.Header.Get("Accept")), "text/html")
}

// refusalPage repeats nothing of the request.
const refusalPage = `<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>%[1]s</title>
<h1>%[1]s</h1>
<p>%[2]s</p>
<p><a href="/">Go to the front page</a></p>
</html>
`

func adviceFor(status int) string {
	switch {
	case status == http.StatusUnauthorized || status == http.StatusForbidden:
		return `This page is for the publisher's readers. If you are one, sign in and try again. ` +
			`Automated agents need an agreement under <a href="` + wire.PolicyURLPath + `">the policy</a>.`
	case status == http.StatusNotFound:
		return "There is no such page."
	case status >= http.StatusInternalServerError:
		return "This page cannot be shown just now. Please try again in a moment."
	}
	return "This request cannot be answered. Please check the address."
}
