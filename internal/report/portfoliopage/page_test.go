package portfoliopage

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/odexaevidence/odexa-evidence/archive/types"
	"github.com/odexaevidence/odexa-evidence/internal/archive/query"

	"github.com/odexaevidence/odexa-evidence/internal/report"
	"github.com/odexaevidence/odexa-evidence/metrics"
	"github.com/odexaevidence/odexa-evidence/verify"
)

func render(t *testing.T, o *query.Overview) string {
	t.Helper()
	var page strings.Builder
	if err := Write(&page, report.Run{}, "", o); err != nil {
		t.Fatal(err)
	}
	return page.String()
}

func TestThePageStaysSmallAndInertWhateverTheArchiveHolds(t *testing.T) {
	// A quote grows most when it is escaped.
	hostile := "<script>\u202e" + strings.Repeat(`"`, 2000)
	at := time.Date(2026, 3, 1, 0, 0, 0, 0, time.UTC)
	signer := types.Signer{SignerID: hostile}
	worst := types.Group{
		Answer: metrics.AnswerExceeded, Doubts: []string{"damage", "fallbacks", "forks", "gaps", "overdue", "unresolved", "untrusted"},
		Agreements: 1e9, Copies: 1e9, CopiesOver: 1e8, WorstSecondsOver: 1e9, Signers: slices.Repeat([]types.Signer{signer}, 50),
	}
	o := &query.Overview{Total: worst, MoreDoubted: 1e6}
	o.Total.Amounts = slices.Repeat([]types.Amount{{Currency: "EUR", Agreed: strings.Repeat("9", 25), Confirmed: "0"}}, 5000)
	for i := range 20000 {
		company := worst
		company.PrincipalID = fmt.Sprint(i, hostile[:200])
		o.Principals = append(o.Principals, company)
		for month := 0; i < 50 && month < 120; month++ {
			company.Month = at.AddDate(0, month, 0).Format(monthLayout)
			o.Months = append(o.Months, company)
		}
	}
	held := types.ReportedCopy{PrincipalID: hostile, AgreementID: hostile, ResourceURL: hostile, CopyID: &hostile, AcquiredAt: &at, Deadline: &at}
	o.Over, o.Overdue = slices.Repeat([]types.ReportedCopy{held}, 20), slices.Repeat([]types.ReportedCopy{held}, 20)
	refused := types.Agreement{Snapshot: types.Snapshot{AgreementID: hostile, PrincipalID: hostile}, Trust: types.Untrusted, Refusal: verify.Faults{{Code: "revoked_key"}}}
	o.Doubted = slices.Repeat([]types.Current{{Agreement: refused}}, 20)
	problem := types.Problem{Origin: hostile, ServiceID: hostile, AgreementID: hostile, PrincipalID: hostile, Subject: hostile}
	o.Cases.Listed = slices.Repeat([]types.Case{{Problem: problem}}, 5000)
	worst.Origin, worst.ServiceID = hostile, hostile
	o.Services, o.Publishers = slices.Repeat([]types.Service{problem.Service()}, 2), slices.Repeat([]types.Group{worst}, 500)

	page := render(t, o)
	if len(page) > 2_000_000 {
		t.Errorf("the page has %d bytes", len(page))
	}
	for _, unwanted := range []string{"<script", "\u202e", "ZgotmplZ"} {
		if strings.Contains(page, unwanted) {
			t.Errorf("the page has %q", unwanted)
		}
	}
	for _, wanted := range []string{"19,800 with “Yes”", "the charts of 19,970 companies ranked lower, and the earlier months", "4,992 other currencies", "1,000,000 more agreements", "4,900 more cases", "450 more services"} {
		if !strings.Contains(page, wanted) {
			t.Errorf("the page does not say %q", wanted)
		}
	}
}

func TestTheAnswerIsGreenOnlyWhenNothingIsLeftOut(t *testing.T) {
	within := types.Group{Answer: metrics.AnswerWithin, Agreements: 2, Copies: 3, TrustChecked: true}
	unchecked, partly, selected := within, within, within
	selected.Selection = true
	unchecked.TrustChecked = false
	partly.Verdicts = map[metrics.Retention]int64{types.RetentionNotCovered: 1}
	for _, c := range []struct {
		overview query.Overview
		want     string
	}{
		{query.Overview{Total: within}, "good No"},
		{query.Overview{Total: unchecked}, "warning No"},
		{query.Overview{Total: partly}, "neutral No"},
		{query.Overview{Total: selected}, "neutral No"},
	} {
		if tone, words, _ := Answer(&c.overview); fmt.Sprint(tone, " ", words) != c.want {
			t.Errorf("%+v reads as %s %s, want %s", c.overview, tone, words, c.want)
		}
	}
}

func TestTheAxisKeepsEmptyMonthsUnlessOneLiesFarOff(t *testing.T) {
	for named, want := range map[string]string{"2026-02 2025-11": "2025-11 2025-12 2026-01 2026-02", "2026-02 9999-12 1970-01": "1970-01 2026-02 9999-12"} {
		if got := strings.Join(axisOf(strings.Fields(named)), " "); got != want {
			t.Errorf("%s gave %s", named, got)
		}
	}
}

func TestAShareIsNeverRoundedToNoneOrAll(t *testing.T) {
	for part, want := range map[int64]string{1: "<1%", 250: "25%", 999: ">99%", 1000: "100%"} {
		if got := share(part, 1000); got != want {
			t.Errorf("%d of 1000 is %s", part, got)
		}
	}
}
