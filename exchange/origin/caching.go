package origin

import (
	"fmt"
	"net/http"
	"regexp"
	"strings"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/watch"
)

var (
	forbidsReuse = regexp.MustCompile(`(?i)(^|,)\s*(no-store|no-cache|private)\s*(,|$)`)
	grantsTime   = regexp.MustCompile(`(?i)(^|,)\s*(max-age|s-maxage|stale-while-revalidate|stale-if-error)="?0*[1-9]`)
	statesTime   = regexp.MustCompile(`(?i)(^|,)\s*max-age=`)
)

// cachingOf says how an answer came from a cache, or invites one to keep it. It returns "" if it does neither.
func cachingOf(header http.Header) string {
	if age := watch.AgeOf(header); age > 0 {
		return fmt.Sprintf("a cache answered with a copy that is %s old, although it was asked not to", age)
	}
	for _, name := range []string{"CDN-Cache-Control", "Surrogate-Control", "Cache-Control"} {
		value := strings.Join(header.Values(name), ",")
		if grantsTime.MatchString(value) && !forbidsReuse.MatchString(value) {
			return fmt.Sprintf("its %s, %s, lets a cache keep it", name, wire.Quote(value))
		}
	}
	control := strings.Join(header.Values("Cache-Control"), ",")
	expires, err := http.ParseTime(header.Get("Expires"))
	if err == nil && expires.After(watch.DateOf(header)) && !forbidsReuse.MatchString(control) &&
		!statesTime.MatchString(control) {
		return fmt.Sprintf("its Expires lets a cache keep it until %s", wire.TimeOf(expires))
	}
	return ""
}
