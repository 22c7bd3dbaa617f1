// Package retry reads how long a busy server asks its client to wait.
package retry

import (
	"net/http"
	"strconv"
	"time"
)

// After reads a Retry-After header, which holds seconds or a date.
func After(header http.Header) (delay time.Duration, named bool) {
	text := header.Get("Retry-After")
	if seconds, err := strconv.ParseUint(text, 10, 32); err == nil {
		return time.Duration(seconds) * time.Second, true
	}
	at, err := http.ParseTime(text)
	return max(0, time.Until(at).Truncate(time.Second)+time.Second), err == nil
}
