package archivereport

import (
	"slices"

	"github.com/odexaevidence/odexa-evidence/archive/types"
	"github.com/odexaevidence/odexa-evidence/internal/text"
)

// OfService is a row that is about an agreement.
type OfService interface{ Service() types.Service }

// WithPublisher adds to a table's text the origin, if an archive has several, and the service, if one origin has.
func WithPublisher[T OfService](columns []text.Column[T], all []types.Service) []text.Column[T] {
	var first []text.Column[T]
	origins := CountOrigins(all)
	placeOf := func(heading string) int {
		return slices.IndexFunc(columns, func(c text.Column[T]) bool { return c.Heading() == heading })
	}
	if origins > 1 && placeOf("ORIGIN") < 0 {
		first = append(first, text.Shown("ORIGIN", func(row T) any { return row.Service().Origin }))
	}
	if len(all) > origins {
		first = append(first, text.Shown("SERVICE", func(row T) any { return row.Service().ServiceID }))
	}
	return slices.Insert(slices.Clone(columns), max(placeOf("AGREEMENT"), 0), first...)
}

// CountOrigins takes services in order.
func CountOrigins(all []types.Service) int {
	return len(slices.CompactFunc(slices.Clone(all), func(a, b types.Service) bool { return a.Origin == b.Origin }))
}
