package report

import (
	"fmt"
	"math/big"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
	"golang.org/x/text/currency"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

const (
	minute = 60
	hour   = 60 * minute
	day    = 24 * hour
)

type unit struct {
	seconds int64
	name    string
}

var units = []unit{{day, "day"}, {hour, "hour"}, {minute, "minute"}, {1, "second"}}

// duration gives seconds in their two largest units, and says if that rounds them.
func duration[N ~int64](seconds N) string {
	var parts []string
	rest := int64(seconds)
	for _, u := range units {
		if rest >= u.seconds && len(parts) < 2 {
			parts = append(parts, Count(rest/u.seconds, u.name))
			rest %= u.seconds
		}
	}
	switch {
	case len(parts) == 0:
		return "0 seconds"
	case rest > 0:
		return "about " + strings.Join(parts, " ")
	}
	return strings.Join(parts, " ")
}

// atLeast is a duration that may yet grow. Rounding only lowers it.
func atLeast(seconds int64) string {
	return "at least " + strings.TrimPrefix(duration(seconds), "about ")
}

// wholeUnits rounds seconds down to their largest unit, for a place with little room.
func wholeUnits(seconds int64) int64 {
	for _, u := range units {
		if seconds >= u.seconds {
			return seconds - seconds%u.seconds
		}
	}
	return 0
}

// TimeLayout writes a time in UTC for people.
const TimeLayout = "2 Jan 2006 15:04:05 UTC"

func when(t wire.Time) string { return t.Std().Format(TimeLayout) }

// Number writes a count with commas.
func Number[N ~int | ~int64](n N) string { return humanize.Comma(int64(n)) }

// exact reads one of the decimal strings of the figures.
func exact(decimal string) *big.Int {
	n, _ := new(big.Int).SetString(decimal, 10)
	return n
}

func size(bytes *big.Int) string { return humanize.BigBytes(bytes) }

// sizeOverTime puts byte-seconds as a size held for a day, or less if it is small.
func sizeOverTime(byteSeconds *big.Int) string {
	if byteSeconds.Sign() == 0 {
		return "none"
	}
	var bytes big.Int
	var per unit
	for _, per = range units {
		if bytes.Quo(byteSeconds, big.NewInt(per.seconds)).Cmp(big.NewInt(1000)) >= 0 {
			break
		}
	}
	return fmt.Sprintf("as much as %s held for one %s", size(&bytes), per.name)
}

// price always gives the signed amount too: the format does not say what a minor unit is.
func price(amount int64, code string) string {
	signed := Count(amount, "minor unit")
	known, err := currency.ParseISO(code)
	scale, _ := currency.Standard.Rounding(known)
	if err != nil || scale == 0 {
		return signed + " of " + code
	}
	digits := fmt.Sprintf("%0*d", scale+1, amount)
	return fmt.Sprintf("%s %s.%s (%s)", code, digits[:len(digits)-scale], digits[len(digits)-scale:], signed)
}

// series joins the first few of a list that a sender can make long.
func series[T ~string](items []T) string {
	const most = 8
	var words []string
	for _, item := range items[:min(len(items), most)] {
		words = append(words, string(item))
	}
	if len(items) > most {
		words = append(words, Number(len(items)-most)+" more")
	}
	return english.WordSeries(words, "and")
}

// verb agrees with a count.
func verb(n int, one, many string) string { return english.PluralWord(n, one, many) }

// Duration words seconds for people. With mayGrow it says "at least".
func Duration(seconds int64, mayGrow bool) string {
	if mayGrow {
		return atLeast(seconds)
	}
	return duration(seconds)
}

// Price words an exact decimal of minor units.
func Price(amount, code string) string {
	n := exact(amount)
	if !n.IsInt64() {
		return humanize.BigComma(n) + " minor units of " + code
	}
	return price(n.Int64(), code)
}
