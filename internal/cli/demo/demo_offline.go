package demo

import (
	"bytes"
	"io"
	"os"
	"time"

	"github.com/odexaevidence/odexa-evidence/bundle"
	"github.com/odexaevidence/odexa-evidence/fixtures"
	"github.com/odexaevidence/odexa-evidence/internal/cli/cmdutil"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/container"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/files"
)

const day = 24 * time.Hour

var offlineDemoFiles = []string{
	"provider", theftFolder, shipmentsFolder, portfolioFolder, nightFolder, "trust.json", "archive.db",
	"clean" + bundle.Extension,
	"breach" + bundle.Extension, "tampered" + bundle.Extension,
}

func playOfflineDemo(d *demo) error {
	if err := playTwoAgreements(d); err != nil {
		return err
	}
	d.say("\n# The provider exports two agreements. The auditor pins the origin's authority.")
	d.showQuietly(
		"build --store provider/store.db --key provider/service.pem --agreement clean --out clean.odexa.tar.zst")
	d.showQuietly(
		"build --store provider/store.db --key provider/service.pem --agreement breach --out breach.odexa.tar.zst")
	d.showQuietly("trust add provider/odexa-service.json")

	d.say("\n# Two copies, both deleted in time.")
	d.show(cmdutil.ExitSound, "verify clean.odexa.tar.zst")

	d.say("\n# Authentic too, but one copy was kept too long, and another was \"deleted\" twice.")
	d.show(cmdutil.ExitFlagged, "verify breach.odexa.tar.zst --fail-on unresolved,findings")

	d.say("\n# The first bundle, with one word of its terms changed.")
	if d.err != nil {
		return nil
	}
	if err := tamper("clean"+bundle.Extension, "tampered"+bundle.Extension); err != nil {
		return err
	}
	d.show(cmdutil.ExitFault, "verify tampered.odexa.tar.zst")

	if err := playTheft(d); err != nil {
		return err
	}

	d.say("\n# The first two bundles go into an archive. Try `metrics`, `inspect` or `report` on either.")
	d.showQuietly("import clean.odexa.tar.zst breach.odexa.tar.zst --archive archive.db")
	if d.err != nil {
		return nil
	}
	if err := playShipments(d); err != nil || d.err != nil {
		return err
	}
	return playPortfolio(d)
}

func playTwoAgreements(d *demo) error {
	if err := os.Mkdir("provider", 0o700); err != nil {
		return err
	}
	p, err := fixtures.NewProvider(d.Ctx(), "provider", "storage-free", time.Now().Add(-10*day))
	if err != nil {
		return err
	}
	terms := fixtures.Terms{Retention: 3 * day}
	clean, breach := p.Agree("clean", terms), p.Agree("breach", terms)
	open := func(a *fixtures.Agreement, name string, parent *fixtures.Report) *fixtures.Report {
		write := a.Write(name, parent)
		a.Send(write, a.Start(write))
		return write
	}
	clean.Send(clean.Deliver(), clean.Retrieve())
	breach.Send(breach.Deliver())
	original, overdue := open(clean, "original", nil), open(breach, "original", nil)
	p.Wait(6 * time.Hour)
	cache, twiceEnded, backup := open(clean, "cache", original), open(breach,
		"cache", overdue), open(breach, "backup", overdue)
	p.Wait(12 * time.Hour)
	clean.Send(clean.End(cache))
	breach.Send(breach.End(twiceEnded))
	p.Wait(8 * time.Hour)
	clean.Send(clean.Checkpoint(original))
	breach.Send(breach.Checkpoint(overdue))
	p.Wait(day)
	clean.Send(clean.End(original))
	breach.Send(breach.Checkpoint(overdue), breach.End(twiceEnded), breach.End(backup))
	p.Wait(day)
	breach.Send(breach.Checkpoint(overdue))
	p.Wait(day)
	breach.Send(breach.End(overdue))
	return p.Close()
}

// tamper copies a bundle, changing the terms but not the signed manifest.
func tamper(from, to string) error {
	src, err := bundle.Open(from)
	if err != nil {
		return err
	}
	defer src.Close()
	return files.Write(to, files.Mode{}, func(w io.Writer) error {
		packer, err := container.NewWriter(w)
		if err != nil {
			return err
		}
		for {
			path, _, err := src.Next()
			if err == io.EOF {
				return packer.Close()
			}
			if err != nil {
				return err
			}
			data, err := io.ReadAll(src)
			if err != nil {
				return err
			}
			if path == wire.TermsPath {
				data = bytes.Replace(data, []byte("the agreed"), []byte("any"), 1)
			}
			if err := packer.Add(path, data); err != nil {
				return err
			}
		}
	})
}
