// Package sealed lets a public type carry a value that only this module can
// read or set. The public type embeds a [Box] under an unexported alias, so it
// gains no exported field or method, and no caller can forge its contents.
package sealed

// Box holds the value. The zero Box holds nil.
type Box[T any] struct{ value *T }

func (b *Box[T]) slot() **T { return &b.value }

// Holder is a type that embeds a Box.
type Holder[T any] interface{ slot() **T }

// Open returns the contents of the Box that h embeds.
func Open[T any](h Holder[T]) *T { return *h.slot() }

// Fill sets the contents of the Box that h embeds.
func Fill[T any](h Holder[T], value *T) { *h.slot() = value }
