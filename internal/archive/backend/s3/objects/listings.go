package objects

import (
	"bytes"
	"encoding/xml"
	"errors"
	"io"
	"net/http"
)

// strictListings refuses a reply to a listing that is none, such as a proxy's
// page. minio-go takes any XML for an empty one, and every object would seem lost.
type strictListings struct{ http.RoundTripper }

func (s strictListings) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := s.RoundTripper.RoundTrip(request)
	if err != nil || response.StatusCode != http.StatusOK || !request.URL.Query().Has("list-type") {
		return response, err
	}
	defer response.Body.Close()
	const maxBytes = 16 << 20 // a page has 1,000 keys of at most 1 KiB
	body, err := io.ReadAll(io.LimitReader(response.Body, maxBytes))
	if err != nil {
		return nil, err
	}
	var listing struct {
		XMLName xml.Name `xml:"ListBucketResult"`
	}
	if xml.Unmarshal(body, &listing) != nil {
		return nil, errors.New("the reply is not a listing of objects")
	}
	response.Body = io.NopCloser(bytes.NewReader(body))
	return response, nil
}
