package watch

import (
	"cmp"
	"net/http"
	"strconv"
	"time"
)

// DateOf returns the time by a server's clock when it sent a response, or zero if it does not say. A cache repeats the
// date of its copy, and adds the copy's age.
func DateOf(header http.Header) time.Time {
	date, err := http.ParseTime(header.Get("Date"))
	if err != nil {
		return time.Time{}
	}
	return date.Add(AgeOf(header))
}

// AgeOf returns for how long a cache has held a response.
func AgeOf(header http.Header) time.Duration {
	seconds, err := strconv.ParseUint(header.Get("Age"), 10, 31)
	if err != nil {
		return 0
	}
	return time.Duration(seconds) * time.Second
}

// Last is the head of the last response that a client got.
type Last struct {
	Status int
	Header http.Header

	next http.RoundTripper
}

// RecordLast returns a client that notes each response in last. It is for one goroutine.
func RecordLast(client *http.Client) (noting *http.Client, last *Last) {
	last = &Last{next: cmp.Or(client.Transport, http.DefaultTransport)}
	noting = new(*client)
	noting.Transport = last
	return noting, last
}

func (l *Last) RoundTrip(request *http.Request) (*http.Response, error) {
	l.Status, l.Header = 0, nil
	response, err := l.next.RoundTrip(request)
	if err == nil {
		l.Status, l.Header = response.StatusCode, response.Header
	}
	return response, err
}

// MaxSkew is how far a service's clock may be from its origin's, unless it is told otherwise.
const MaxSkew = 2 * time.Minute

// DescribeSkew words how far one clock is ahead of another, as in "2m0s behind".
func DescribeSkew(ahead time.Duration) string {
	if ahead < 0 {
		return ahead.Abs().String() + " behind"
	}
	return ahead.String() + " ahead of"
}
