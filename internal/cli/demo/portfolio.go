package demo

import (
	"cmp"
	"errors"
	"fmt"
	"net/http/httptest"
	"os"
	"path/filepath"
	"time"

	"github.com/odexaevidence/odexa-evidence/bundle"
	"github.com/odexaevidence/odexa-evidence/fixtures"
	"github.com/odexaevidence/odexa-evidence/internal/authority/localtsa"
	"github.com/odexaevidence/odexa-evidence/internal/cli/cmdutil"
	"github.com/odexaevidence/odexa-evidence/internal/files"
)

// portfolioFolder has a provider, a trust file and an archive of its own.
const portfolioFolder = "portfolio"

const (
	months             = 6
	copiesPerAgreement = 4
	retentionDays      = 3
	// daysPlayed is the time from a month's agreements to their export.
	daysPlayed = 10
)

// company makes one agreement a month.
type company struct {
	name string
	// late has, for each month, how many of its copies it keeps too long.
	late [months]int
	// silentFrom is the month from which it takes deliveries and reports nothing, or 0.
	silentFrom int
}

var companies = []company{
	{name: "answers", late: [months]int{0, 0, 1, 1, 2, 3}},
	{name: "digest", late: [months]int{2, 1, 0, 0, 0, 0}},
	{name: "notes", silentFrom: months},
	{name: "search"},
}

func (c company) principal() string { return "urn:example:" + c.name }
func (c company) agent() string     { return c.name + "-agent" }

// playPortfolio leaves the working folder in portfolioFolder.
func playPortfolio(d *demo) error {
	for _, folder := range []string{"earlier", "inbox"} {
		if err := os.MkdirAll(filepath.Join(portfolioFolder, folder), 0o777); err != nil {
			return err
		}
	}
	if err := os.Chdir(portfolioFolder); err != nil {
		return err
	}
	exportedAt, err := playMonths(d)
	if err != nil {
		return err
	}
	authority, err := localtsa.New("Demo timestamp authority")
	if err != nil {
		return err
	}
	if err := files.WriteBytes("tsa.pem", files.Mode{}, authority.PEM()); err != nil {
		return err
	}
	server := httptest.NewServer(authority)
	defer server.Close()

	const archive = " --archive evidence.db"
	d.say("\n# A publisher has many agreements: here, six months with four companies. " +
		"The auditor pins, archives and stamps.")
	d.say("$ cd %s", portfolioFolder)
	d.showQuietly("trust add provider/odexa-service.json")
	d.showQuietly("trust tsa tsa.pem")
	for _, c := range companies {
		d.showQuietly(fmt.Sprintf("trust pin https://news.example %s provider/%[1]s.pem --principal %s",
			c.agent(), c.principal()))
	}
	d.showQuietly("import earlier" + archive)
	d.save("archive head"+archive, "head.txt")
	d.showQuietly("import inbox" + archive)
	authority.SetTime(exportedAt.Add(time.Hour))
	d.show(cmdutil.ExitSound, "archive stamp --tsa "+server.URL+archive)

	d.say("\n# Which company kept what too long?")
	d.show(cmdutil.ExitSound, "archive summary --by principal"+archive)
	d.show(cmdutil.ExitSound, "report --out portfolio.html"+archive)
	return playNight(d)
}

// playMonths exports the last month's bundles to inbox, and the others' to earlier.
// It returns the time of the last export.
func playMonths(d *demo) (time.Time, error) {
	today := time.Now().UTC()
	now := time.Date(today.Year(), today.Month()-months, 3, 9, 0, 0, 0, time.UTC)
	if err := os.Mkdir("provider", 0o700); err != nil {
		return now, err
	}
	p, err := fixtures.NewProvider(d.Ctx(), "provider", "storage-free", now)
	if err != nil {
		return now, err
	}
	first := now
	for month := 1; month <= months; month++ {
		start := first.AddDate(0, month-1, 0)
		p.Wait(start.Sub(now))
		ids := playMonth(p, month)
		now = start.Add(daysPlayed * day)
		folder := "earlier"
		if month == months {
			folder = "inbox"
		}
		for _, id := range ids {
			if err := p.Export(id, filepath.Join(folder, id+bundle.Extension)); err != nil {
				return now, errors.Join(err, p.Close())
			}
		}
	}
	return now, p.Close()
}

// heldCopy is a copy, and the day on which its agent deletes it.
type heldCopy struct {
	agreement *fixtures.Agreement
	write     *fixtures.Report
	lastDay   int
}

// playMonth takes daysPlayed days, and returns the ids of its agreements.
func playMonth(p *fixtures.Provider, month int) (ids []string) {
	var copies []heldCopy
	for i, c := range companies {
		id := fmt.Sprintf("%s-%d", c.name, month)
		ids = append(ids, id)
		agreement := p.Agree(id, fixtures.Terms{
			Retention: retentionDays * day, Principal: c.principal(), Client: c.name + "-crawler", Agent: c.agent(),
			Resource: fmt.Sprintf("https://news.example/articles/%d", 10*month+i),
		})
		agreement.Send(agreement.Deliver())
		if c.silentFrom == 0 || month < c.silentFrom {
			copies = append(copies, makeCopies(agreement, c.late[month-1])...)
		}
	}
	for today := 1; today <= daysPlayed; today++ {
		p.Wait(day)
		for _, held := range copies {
			switch {
			case today < held.lastDay:
				held.agreement.Send(held.agreement.Checkpoint(held.write))
			case today == held.lastDay:
				held.agreement.Send(held.agreement.End(held.write))
			}
		}
	}
	return ids
}

func makeCopies(agreement *fixtures.Agreement, late int) (copies []heldCopy) {
	agreement.Send(agreement.Retrieve())
	var original *fixtures.Report
	for i, name := range [copiesPerAgreement]string{"original", "cache", "index", "backup"} {
		write := agreement.Write(name, original)
		original = cmp.Or(original, write)
		agreement.Send(write, agreement.Start(write))
		lastDay := retentionDays - 1
		if i < late {
			lastDay = retentionDays + 2*(i+1)
		}
		copies = append(copies, heldCopy{agreement, write, lastDay})
	}
	return copies
}
