package portfoliopage

import (
	"fmt"
	"slices"
	"time"

	"github.com/odexaevidence/odexa-evidence/archive/types"
	"github.com/odexaevidence/odexa-evidence/internal/archive/query"
	"github.com/odexaevidence/odexa-evidence/internal/report"
	"github.com/odexaevidence/odexa-evidence/internal/text"
	"github.com/odexaevidence/odexa-evidence/metrics"
)

const monthLayout = "2006-01"

// charts has the same months and the same scale for every company, so that they compare.
type charts struct {
	All []chart
	// Top is the percentage at the top of the scale.
	Top int
	// Dense says that the bars are too narrow for their figures.
	Dense bool
	// More counts the companies without a chart.
	More int64
	// Earlier says that months before the first are left out.
	Earlier bool
	Legend  []report.AnswerWords
}

type chart struct {
	types.Group
	Bars []bar
}

type bar struct {
	report.AnswerWords
	Label, Year string // under the axis, and empty where there is no room
	Share       string
	Height      string // a percentage of the scale
	Title       string
}

type monthKey struct{ principal, month string }

func chartsOf(o *query.Overview) (c charts) {
	withCopies := slices.DeleteFunc(slices.Clone(o.Principals), func(g types.Group) bool { return g.Copies == 0 })
	companies := withCopies[:min(len(withCopies), maxCharts)]
	if len(companies) == 0 {
		return c
	}
	c.More = int64(len(withCopies) - len(companies))
	groups := map[monthKey]types.Group{}
	var named []string
	for _, g := range o.Months {
		if slices.ContainsFunc(companies, func(company types.Group) bool {
			return company.PrincipalID == g.PrincipalID
		}) {
			groups[monthKey{g.PrincipalID, g.Month}] = g
			named = append(named, g.Month)
		}
	}
	months := axisOf(named)
	c.Earlier = months[0] != slices.Min(named)
	c.Dense = len(months) > 12
	c.Top = topOf(groups, months[0])
	for _, company := range companies {
		drawn := chart{Group: company}
		for i, month := range months {
			b := barOf(month, groups[monthKey{company.PrincipalID, month}], c.Top)
			b.Label, b.Year = labelAt(months, i)
			drawn.Bars = append(drawn.Bars, b)
		}
		c.All = append(c.All, drawn)
	}
	for _, answer := range []metrics.Answer{
		metrics.AnswerExceeded, metrics.AnswerCannotTell, metrics.AnswerOtherFindings, metrics.AnswerPending,
		metrics.AnswerWithin, metrics.AnswerNothingReported,
	} {
		c.Legend = append(c.Legend, replyTo(types.Group{Answer: answer, TrustChecked: o.Coverage.TrustChecked}))
	}
	return c
}

func parseMonth(month string) time.Time {
	t, _ := time.Parse(monthLayout, month)
	return t
}

// axisOf has every month from the first to the last, if they fit. Otherwise it has
// only the latest that are named: an agent chooses its times of acquisition, and one
// far off must not push the others out.
func axisOf(named []string) (months []string) {
	named = slices.Compact(slices.Sorted(slices.Values(named)))
	last := parseMonth(named[len(named)-1])
	for month := parseMonth(named[0]); !month.After(last); month = month.AddDate(0, 1, 0) {
		if len(months) == maxMonths {
			return named[max(len(named)-maxMonths, 0):]
		}
		months = append(months, month.Format(monthLayout))
	}
	return months
}

// labelAt names about twelve months, and the year where it changes.
func labelAt(months []string, i int) (label, year string) {
	step := (len(months) + 11) / 12
	if i%step != 0 {
		return "", ""
	}
	month := parseMonth(months[i])
	if i == 0 || parseMonth(months[i-step]).Year() != month.Year() {
		year = month.Format("2006")
	}
	return month.Format("Jan"), year
}

func topOf(groups map[monthKey]types.Group, from string) int {
	scales := []int{10, 20, 50, 100}
	top := 0
	for key, g := range groups {
		for key.month >= from && 100*g.CopiesOver > int64(scales[top])*g.Copies {
			top++
		}
	}
	return scales[top]
}

func barOf(month string, g types.Group, top int) bar {
	name := parseMonth(month).Format("January 2006")
	if g.Answer == "" {
		return bar{Title: name + ": nothing"}
	}
	b := bar{AnswerWords: replyTo(g)}
	b.Title = fmt.Sprintf("%s: %s of %s kept too long. %s.", name, text.Number(g.CopiesOver),
		text.Count(g.Copies, "copy"), b.Words)
	if g.CopiesOver > 0 {
		b.Share = share(g.CopiesOver, g.Copies)
		b.Height = fmt.Sprintf("%.1f", 100*100*float64(g.CopiesOver)/float64(g.Copies)/float64(top))
	}
	return b
}
