package archive

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/odexaevidence/odexa-evidence/archive/types"

	"pgregory.net/rapid"

	"github.com/odexaevidence/odexa-evidence/bundle"
	"github.com/odexaevidence/odexa-evidence/fixtures"
	"github.com/odexaevidence/odexa-evidence/internal/testutil/rounds"
	"github.com/odexaevidence/odexa-evidence/internal/testutil/seeded"
	"github.com/odexaevidence/odexa-evidence/metrics"
	"github.com/odexaevidence/odexa-evidence/trust"
	"github.com/odexaevidence/odexa-evidence/verify"
)

// played is an agreement of a random portfolio.
type played struct {
	*fixtures.Agreement
	id      string
	terms   fixtures.Terms
	madeAt  time.Time
	writes  []*fixtures.Report
	bundles []string // oldest first
}

// playPortfolio lets three companies behave well and badly over some months.
func playPortfolio(t *testing.T, rt *rapid.T) (w *world, agreements []*played, end time.Time) {
	profile := rapid.SampledFrom([]string{"storage-free", "storage-paid", "storage-paid", "paid"}).Draw(rt, "profile")
	now := time.Date(2025, 1, 25, 12, 0, 0, 0, time.UTC)
	w = newWorld(t, profile, now)
	wait := func(d time.Duration) { w.Wait(d); now = now.Add(d) }
	for i := range rapid.IntRange(3, 5).Draw(rt, "agreements") {
		terms := []fixtures.Terms{acme, rival, {Principal: "urn:org:third", Client: acme.Client, Agent: "third-agent"}}[(i+i/3)%3]
		terms.Resource = "https://news.example/" + rapid.SampledFrom([]string{"news/1", "news/2", "sport/1"}).Draw(rt, "resource")
		terms.Access, terms.Use, terms.Retention = 90*day, 120*day, 3*day
		id := fmt.Sprint("agreement-", i)
		agreements = append(agreements, &played{Agreement: w.Agree(id, terms), id: id, terms: terms, madeAt: now})
		for range 3 {
			for _, a := range agreements {
				a.act(rt, strings.HasPrefix(profile, "storage"))
			}
			wait(rapid.SampledFrom([]time.Duration{time.Minute, 2 * day, 5 * day, 11 * day}).Draw(rt, "wait"))
		}
		for _, a := range agreements {
			if len(a.bundles) == 0 || rapid.Bool().Draw(rt, "export") {
				a.bundles = append(a.bundles, w.export(a.id))
			}
		}
	}
	return w, agreements, now
}

func (a *played) act(rt *rapid.T, storage bool) {
	action := rapid.SampledFrom([]string{"write", "end", "checkpoint", "write", "end", "child", "unstarted", "deliver", "retrieve"}).Draw(rt, "action")
	var held *fixtures.Report
	if len(a.writes) > 0 {
		held = a.writes[rapid.IntRange(0, len(a.writes)-1).Draw(rt, "copy")]
	}
	switch {
	case action == "retrieve":
		a.Send(a.Retrieve())
	case action == "deliver" || !storage:
		a.Send(a.Deliver())
	case action == "end" && held != nil:
		a.Send(a.End(held))
	case action == "checkpoint" && held != nil:
		a.Send(a.Checkpoint(held))
	default:
		if action != "child" {
			held = nil
		}
		write := a.Write("", held)
		a.writes = append(a.writes, write)
		a.Send(write)
		if action != "unstarted" {
			a.Send(a.Start(write))
		}
	}
}

// measure returns nil for a bundle that the roots refuse.
func measure(t testing.TB, path string, roots *trust.Roots) *metrics.Measurement {
	src := must(bundle.Open(path))
	defer src.Close()
	evidence, err := verify.Bundle(t.Context(), src, roots, verify.Options{})
	if err != nil {
		return nil
	}
	return must(metrics.Measure(evidence, time.Time{}))
}

// sums is the part of a group that the metrics can confirm.
type sums struct {
	Agreements, Copies, Over, Worst, NotEnded, Overdue, Unresolved, Findings, Gaps, Fallbacks, Untrusted, Cents int64
}

func sumsOf(g types.Group) sums {
	s := sums{g.Agreements, g.Copies, g.CopiesOver, g.WorstSecondsOver, g.NotEnded, g.Overdue, g.Unresolved, g.Findings, g.Gaps, g.Fallbacks, g.Untrusted, 0}
	for _, amount := range g.Amounts {
		fmt.Sscan(amount.Agreed, &s.Cents)
	}
	return s
}

func oneIf(applies bool) int64 {
	if applies {
		return 1
	}
	return 0
}

func copyLine(agreement, event string, state metrics.CopyState, acquired, deadline, ended time.Time, over, overdue int64) string {
	return fmt.Sprintln(agreement, event, state, acquired.Unix(), deadline.Unix(), ended.Unix(), over, overdue)
}

func lineOf(c types.ReportedCopy) string {
	at := func(t *time.Time) time.Time { return *cmp.Or(t, new(time.Time)) }
	return copyLine(c.AgreementID, c.EventID, c.State, at(c.AcquiredAt), at(c.Deadline), at(c.EndedAt), c.SecondsOver, c.SecondsOverdue)
}

// counted is an agreement by its newest valid bundle, which is nil if it has none.
type counted struct {
	*played
	*metrics.Measurement
	fellBack bool
}

func countedUnder(t testing.TB, roots *trust.Roots, agreements []*played) (all []counted) {
	for _, a := range agreements {
		c := counted{played: a}
		for _, path := range slices.Backward(a.bundles) {
			if c.Measurement = measure(t, path, roots); c.Measurement != nil {
				break
			}
			c.fellBack = true
		}
		all = append(all, c)
	}
	return all
}

// expected sums the bundles with no help from the archive.
func expected(all []counted, filter types.Filter, by []types.Dimension) (groups map[types.GroupKey]sums, copies []string) {
	groups = map[types.GroupKey]sums{}
	for _, a := range all {
		if a.terms.Principal != cmp.Or(filter.PrincipalID, a.terms.Principal) || !strings.HasPrefix(a.terms.Resource, filter.ResourcePrefix) {
			continue
		}
		add := func(at time.Time, change func(*sums)) {
			if at.Before(filter.From) || !filter.Before.IsZero() && !at.Before(filter.Before) {
				return
			}
			pick := func(d types.Dimension, value string) string {
				return strings.Repeat(value, int(oneIf(slices.Contains(by, d))))
			}
			key := types.GroupKey{
				PrincipalID: pick(types.ByPrincipal, a.terms.Principal), ClientID: pick(types.ByClient, a.terms.Client),
				ResourceURL: pick(types.ByResource, a.terms.Resource), Month: pick(types.ByMonth, at.Format("2006-01")),
				Quarter:   pick(types.ByQuarter, at.Format("2006-Q")+string("111222333444"[at.Month()-1])),
				ServiceID: pick(types.ByService, "agreements"),
				Origin:    cmp.Or(pick(types.ByOrigin, "https://news.example"), pick(types.ByService, "https://news.example")),
			}
			s := groups[key]
			change(&s)
			groups[key] = s
		}
		if a.Measurement == nil {
			add(a.madeAt, func(s *sums) { s.Untrusted++ })
			continue
		}
		add(a.madeAt, func(s *sums) {
			s.Agreements++
			s.Fallbacks += oneIf(a.fellBack)
			s.Findings += int64(len(a.Figures.Findings))
			s.Gaps += int64(len(a.Figures.Gaps))
			s.Cents += cmp.Or(a.Figures.Payment, new(metrics.Payment)).Amount
		})
		for c := range a.Copies() {
			add(c.AcquiredAt, func(s *sums) {
				s.Copies++
				s.Over += oneIf(c.SecondsOver > 0)
				s.Worst = max(s.Worst, c.SecondsOver)
				s.NotEnded += oneIf(c.EndedAt.IsZero())
				s.Overdue += oneIf(c.SecondsOverdue > 0)
				s.Unresolved += oneIf(c.State == metrics.CopyUnresolved)
				copies = append(copies, copyLine(a.id, c.EventID, c.State, c.AcquiredAt, c.Deadline, c.EndedAt, c.SecondsOver, c.SecondsOverdue))
			})
		}
	}
	return groups, copies
}

func (f file) groups(roots *trust.Roots, filter types.Filter, by ...types.Dimension) (grouped *types.Grouped, err error) {
	err = f.use(func(a *Archive) (err error) {
		grouped, err = a.Groups(f.t.Context(), roots, filter, by...)
		return err
	})
	return grouped, err
}

func (f file) copies(roots *trust.Roots, filter types.Filter) (copies []types.ReportedCopy) {
	ok(f.t, f.use(func(a *Archive) error {
		_, _, err := a.EachCopy(f.t.Context(), roots, filter, func(c types.ReportedCopy) error {
			copies = append(copies, c)
			return nil
		})
		return err
	}))
	return copies
}

func drawFilter(rt *rapid.T) (filter types.Filter) {
	filter.PrincipalID = rapid.SampledFrom([]string{"", "", acme.Principal}).Draw(rt, "principal")
	filter.ResourcePrefix = rapid.SampledFrom([]string{"", "", "https://news.example/news/"}).Draw(rt, "prefix")
	if rapid.Bool().Draw(rt, "dated") {
		filter.From = time.Date(2025, 1, 25+rapid.IntRange(0, 30).Draw(rt, "from"), 12, 0, 0, 0, time.UTC)
		filter.Before = filter.From.Add(time.Duration(rapid.IntRange(1, 30).Draw(rt, "days")) * day)
	}
	return filter
}

func TestGroupsAndCopiesAreTheMetricsOfEachBundleInAnyOrderOfImport(t *testing.T) {
	var seen sums
	seeded.Check(t, rounds.Of(5, 15), func(rt *rapid.T) {
		w, agreements, end := playPortfolio(t, rt)
		inOrder := newFile(t, w.roots(), w.bundles...)
		shuffled := newFile(t, w.roots(), rapid.Permutation(w.bundles).Draw(rt, "order")...)
		wantTheViewToAgree(rt, shuffled)

		key := w.pinAgent(acme)
		stolenAt := end.Add(-time.Duration(rapid.IntRange(0, 60).Draw(rt, "days since the theft")) * day)
		w.editTrust(func(e *trust.Editor) (bool, error) { return e.RevokeSince(key, stolenAt) })
		roots := w.roots()
		all := countedUnder(t, roots, agreements)
		for _, filter := range []types.Filter{{}, drawFilter(rt), drawFilter(rt)} {
			by := rapid.SliceOfDistinct(rapid.SampledFrom(types.Dimensions()), rapid.ID).Draw(rt, "by")
			wantGroups, wantCopies := expected(all, filter, by)
			grouped := must(shuffled.groups(roots, filter, by...))
			got := map[types.GroupKey]sums{}
			for _, g := range grouped.Groups {
				s := sumsOf(g)
				if s != (sums{}) {
					got[g.GroupKey] = s
				}
				troubled := s.Over+s.Overdue+s.Unresolved+s.Findings+s.Gaps+s.Fallbacks+s.Untrusted > 0 || s == sums{}
				if troubled && !slices.Contains([]metrics.Answer{metrics.AnswerExceeded, metrics.AnswerCannotTell, metrics.AnswerOtherFindings}, g.Answer) {
					rt.Errorf("this reads as clean: %+v", g)
				}
			}
			if !maps.Equal(got, wantGroups) {
				rt.Fatalf("by %v under %+v:\n got %+v\nwant %+v", by, filter, got, wantGroups)
			}
			total, _ := expected(all, filter, nil)
			if got := sumsOf(grouped.Total); got != total[types.GroupKey{}] {
				rt.Fatalf("the total is %+v, want %+v", got, total)
			}
			if other := must(inOrder.groups(roots, filter, by...)); !reflect.DeepEqual(other, grouped) {
				rt.Fatalf("the order of import matters:\n%+v\n%+v", other, grouped)
			}
			var gotCopies []string
			for _, c := range shuffled.copies(roots, filter) {
				gotCopies = append(gotCopies, lineOf(c))
			}
			if !slices.Equal(gotCopies, wantCopies) {
				rt.Fatalf("the copies under %+v:\n got %v\nwant %v", filter, gotCopies, wantCopies)
			}
			seen.note(sumsOf(grouped.Total))
		}
	})
	if rounds.Full() && strings.Contains(fmt.Sprintf("%+v", seen), ":0") {
		t.Errorf("the cases never had some of these: %+v", seen)
	}
}

func (s *sums) note(other sums) {
	all, next := reflect.ValueOf(s).Elem(), reflect.ValueOf(other)
	for i := range all.NumField() {
		all.Field(i).SetInt(max(all.Field(i).Int(), next.Field(i).Int()))
	}
}

func wantTheViewToAgree(rt *rapid.T, f file) {
	const query = `SELECT concat_ws('|', snapshot_id, origin, service_id, agreement_id, principal_id, client_id, signer, resource_url, event_id, copy_id, state,
		acquired_at, deadline, ended_at, seconds_over) FROM copies ORDER BY agreement_id, event_id`
	var want []string
	for _, c := range f.copies(nil, types.Filter{}) {
		cells := []string{
			c.SnapshotID, c.Origin, c.ServiceID, c.AgreementID, c.PrincipalID, c.ClientID, c.SignerID,
			c.ResourceURL, c.EventID, *c.CopyID, string(c.State),
		}
		for _, at := range []*time.Time{c.AcquiredAt, c.Deadline, c.EndedAt} {
			if at != nil {
				cells = append(cells, at.Format(time.RFC3339))
			}
		}
		want = append(want, strings.Join(append(cells, fmt.Sprint(c.SecondsOver)), "|"))
	}
	if got := column[string](f, query); !slices.Equal(got, want) {
		rt.Fatalf("the view has\n%s\nwant\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}
