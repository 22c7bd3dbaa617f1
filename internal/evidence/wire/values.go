// Package wire defines the bytes of evidence format 1 (docs/format.md): values,
// closed records, signed records, profiles, the bundle layout and fault codes.
// It checks shape only, and does no I/O.
package wire

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

// Skew is how far the clocks of two parties may differ, where a rule allows it.
const Skew Seconds = 60

// Int is a whole number from 0 to 2^53−1.
type Int int64

// Seconds is a duration of at most a hundred years.
type Seconds int64

const (
	// MaxInt is the largest [Int].
	MaxInt     = 1<<53 - 1
	maxSeconds = 3_155_760_000
)

// Time is an instant in whole seconds since 1970.
type Time int64

const timeLayout = "2006-01-02T15:04:05Z"

// TimeOf rounds t down to a whole second.
func TimeOf(t time.Time) Time { return Time(t.Unix()) }

// Std returns t in UTC.
func (t Time) Std() time.Time { return time.Unix(int64(t), 0).UTC() }

// Add returns t + d.
func (t Time) Add(d Seconds) Time { return t + Time(d) }

// Within reports whether t is in the window that includes start and excludes end.
func (t Time) Within(start, end Time) bool { return start <= t && t < end }

func (t Time) String() string { return t.Std().Format(time.RFC3339) }

func (t Time) MarshalText() ([]byte, error) { return []byte(t.String()), nil }

func (t *Time) UnmarshalText(text []byte) error {
	parsed, err := time.Parse(time.RFC3339, string(text))
	// The length and the last byte rule out fractions, offsets and one-digit hours.
	if err != nil || len(text) != len(timeLayout) || text[len(text)-1] != 'Z' || parsed.Unix() < 0 {
		return errors.New("must be a UTC time in whole seconds from 1970 on, such as 2026-03-01T12:00:00Z")
	}
	*t = TimeOf(parsed)
	return nil
}

// Digest is a SHA-256 hash.
type Digest [sha256.Size]byte

const digestPrefix = "sha256:"

// DigestOf hashes exact bytes.
func DigestOf(data []byte) Digest { return sha256.Sum256(data) }

// Hex is the digest without its prefix.
func (d Digest) Hex() string { return hex.EncodeToString(d[:]) }

func (d Digest) String() string { return digestPrefix + d.Hex() }

func (d Digest) MarshalText() ([]byte, error) { return []byte(d.String()), nil }

var errDigest = errors.New("must be sha256: and 64 lower-case hex digits")

func (d *Digest) UnmarshalText(text []byte) error {
	if len(text) != len(digestPrefix)+2*len(d) || string(text[:len(digestPrefix)]) != digestPrefix {
		return errDigest
	}
	digits := text[len(digestPrefix):]
	if _, err := hex.Decode(d[:], digits); err != nil || slices.ContainsFunc(digits, isUpper) {
		return errDigest
	}
	return nil
}

// ID names a party, key, event or the like.
type ID string

func (id *ID) UnmarshalText(text []byte) error {
	if len(text) < 1 || len(text) > 256 || slices.ContainsFunc(text, isInvisible) {
		return errors.New("must be 1 to 256 characters from ! to ~ (no spaces, nothing outside ASCII)")
	}
	*id = ID(text)
	return nil
}

// Word is one action, purpose or capability.
type Word string

func (w *Word) UnmarshalText(text []byte) error {
	if len(text) < 1 || len(text) > 64 || !isLower(text[0]) ||
		slices.ContainsFunc(text, func(c byte) bool { return !isHostByte(c) && c != '_' }) {
		return errors.New("must match [a-z][a-z0-9_.-]{0,63}")
	}
	*w = Word(text)
	return nil
}

// Words is a set of 1 to 32 words, in the order given.
type Words []Word

func (ws Words) Validate() error {
	if len(ws) < 1 || len(ws) > 32 {
		return errors.New("must hold 1 to 32 words")
	}
	for i, w := range ws {
		if ws[:i].Has(w) {
			return fmt.Errorf("repeats %q", w)
		}
	}
	return nil
}

// Has reports whether w is in the set.
func (ws Words) Has(w Word) bool { return slices.Contains(ws, w) }

// HasAll reports whether every one of others is in the set.
func (ws Words) HasAll(others Words) bool {
	return !slices.ContainsFunc(others, func(w Word) bool { return !ws.Has(w) })
}

// Currency is three capital letters.
type Currency string

func (c *Currency) UnmarshalText(text []byte) error {
	if len(text) != 3 || slices.ContainsFunc(text, func(c byte) bool { return !isUpper(c) }) {
		return errors.New("must be three capital letters")
	}
	*c = Currency(text)
	return nil
}

// Version is the protocol's version, of which there is one.
type Version string

// ProtocolVersion is the only Version.
const ProtocolVersion Version = "1.2.0-draft.3"

func (v *Version) UnmarshalText(text []byte) error { return OneOf(v, text, ProtocolVersion) }

// OneOf implements UnmarshalText for an enumeration.
func OneOf[T ~string](target *T, text []byte, allowed ...T) error {
	for _, value := range allowed {
		if string(value) == string(text) {
			*target = value
			return nil
		}
	}
	quoted := make([]string, len(allowed))
	for i, value := range allowed {
		quoted[i] = Quote(value)
	}
	return errors.New("must be " + strings.Join(quoted, " or "))
}

// Quote renders text that a sender chose, for a message: escaped, and cut if
// it is longer than any id.
func Quote[T ~string](text T) string {
	const most = 300
	if len(text) > most {
		return fmt.Sprintf("%q...", text[:most])
	}
	return fmt.Sprintf("%q", text)
}

func isUpper(c byte) bool     { return 'A' <= c && c <= 'Z' }
func isLower(c byte) bool     { return 'a' <= c && c <= 'z' }
func isDigit(c byte) bool     { return '0' <= c && c <= '9' }
func isInvisible(c byte) bool { return c < '!' || c > '~' }
func isHostByte(c byte) bool  { return isLower(c) || isDigit(c) || c == '.' || c == '-' }

// InFuture reports whether t is beyond this machine's clock plus skew. No
// verdict on a bundle depends on it.
func InFuture(t time.Time) bool { return TimeOf(t) > TimeOf(time.Now()).Add(Skew) }
