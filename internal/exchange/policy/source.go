package policy

import (
	"bytes"
	"context"
	"fmt"
	"net/http"

	"github.com/odexaevidence/odexa-evidence/internal/authority"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/parallel"
)

// Source gets one origin's policy. It is safe for concurrent use.
type Source struct {
	Origin wire.Origin
	HTTP   *http.Client

	fetches parallel.Shared[*wire.Doc[Document]]
	// last spares parsing the same bytes again. Only one fetch runs at a time.
	last *wire.Doc[Document]
}

// Fetch returns the current policy, from a request that began after the call. Callers share the result, and must not
// change it.
func (s *Source) Fetch(ctx context.Context) (*wire.Doc[Document], error) {
	return s.fetches.Do(ctx, s.fetch)
}

func (s *Source) fetch() (*wire.Doc[Document], error) {
	address := string(s.Origin) + wire.PolicyURLPath
	body, err := authority.Document(context.Background(), s.HTTP, address)
	if err != nil {
		return nil, err
	}
	if s.last != nil && bytes.Equal(body, s.last.Bytes) {
		return s.last, nil
	}
	document, err := wire.ParseDoc[Document](body)
	if err != nil {
		return nil, fmt.Errorf("%s is not a policy: %w", address, err)
	}
	if document.Body.Origin != s.Origin {
		return nil, fmt.Errorf("%s is the policy of another origin, %s", address, document.Body.Origin)
	}
	s.last = document
	return document, nil
}
