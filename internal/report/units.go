package report

import (
	"fmt"
	"math/big"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
	"golang.org/x/text/currency"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/text"
)

const minute, hour, day = text.Minute, text.Hour, text.Day

// TimeLayout writes a time in UTC for people.
const TimeLayout = "2 Jan 2006 15:04:05 UTC"

func when(t wire.Time) string { return t.Std().Format(TimeLayout) }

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
	var per text.Unit
	for _, per = range text.Units {
		if bytes.Quo(byteSeconds, big.NewInt(per.Seconds)).Cmp(big.NewInt(1000)) >= 0 {
			break
		}
	}
	return fmt.Sprintf("as much as %s held for one %s", size(&bytes), per.Name)
}

// price always gives the signed amount too: the format does not say what a minor unit is.
func price(amount int64, code string) string {
	signed := text.Count(amount, "minor unit")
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
	const maxListed = 8
	var words []string
	for _, item := range items[:min(len(items), maxListed)] {
		words = append(words, string(item))
	}
	if len(items) > maxListed {
		words = append(words, text.Number(len(items)-maxListed)+" more")
	}
	return english.WordSeries(words, "and")
}

// verb agrees with a count.
func verb(n int, one, many string) string { return english.PluralWord(n, one, many) }

// Price words an exact decimal of minor units.
func Price(amount, code string) string {
	n := exact(amount)
	if !n.IsInt64() {
		return humanize.BigComma(n) + " minor units of " + code
	}
	return price(n.Int64(), code)
}
