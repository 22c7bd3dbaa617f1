package cli

import (
	"bytes"
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/odexaevidence/odexa-evidence/fixtures"
	"github.com/odexaevidence/odexa-evidence/internal/browser"
	"github.com/odexaevidence/odexa-evidence/internal/packsums"
	"github.com/odexaevidence/odexa-evidence/internal/report"
	"github.com/odexaevidence/odexa-evidence/internal/testutil/rounds"
	"github.com/odexaevidence/odexa-evidence/internal/testutil/seeded"
	"github.com/odexaevidence/odexa-evidence/metrics"
)

// playConduct lets an agent behave well or badly, in a few steps.
func playConduct(rt *rapid.T, p *fixtures.Provider, a *fixtures.Agreement, hasStorage bool) {
	const day = 24 * time.Hour
	steps := []string{"retrieve", "retrieve late", "deliver", "admit"}
	if hasStorage {
		steps = append(steps, "keep briefly", "keep briefly", "keep briefly", "keep on", "keep on", "keep long", "date back", "end twice")
	}
	for _, step := range rapid.SliceOfN(rapid.SampledFrom(steps), 0, 2).Draw(rt, "steps") {
		switch step {
		case "retrieve":
			a.Send(a.Retrieve())
			continue
		case "retrieve late":
			retrieval := a.Retrieve()
			p.Wait(time.Hour)
			a.Send(retrieval)
			continue
		case "deliver":
			a.Send(a.Deliver())
			continue
		case "admit":
			a.Deliver()
			continue
		}
		write := a.Write("", nil)
		a.Send(write, a.Start(write))
		switch step {
		case "keep briefly":
			a.Send(a.End(write))
		case "keep long":
			p.Wait(8 * day)
			a.Send(a.End(write))
		case "date back":
			end := a.End(write)
			p.Wait(8 * day)
			a.Send(end)
		case "end twice":
			a.Send(a.End(write), a.End(write))
		}
	}
	p.Wait(rapid.SampledFrom([]time.Duration{time.Minute, time.Hour, time.Hour, 9 * day}).Draw(rt, "wait"))
}

// asker runs commands on one folder of evidence, and reads their answers.
type asker struct {
	*rapid.T
	dir string
}

func (a asker) path(name string) string { return filepath.Join(a.dir, name) }

func (a asker) run(args ...string) []byte {
	var stdout, stderr bytes.Buffer
	if code := runHere(a.Context(), append(args, "--trust", a.path("trust.json")), nil, &stdout, &stderr); code != 0 {
		a.Fatalf("%q exits %d: %s%s", args, code, &stdout, &stderr)
	}
	return stdout.Bytes()
}

func (a asker) inJSON(args ...string) metrics.Answer {
	return a.answerOf(a.run(append(args, "--json")...))
}

func (a asker) answerOf(object []byte) metrics.Answer {
	var result struct{ Answer metrics.Answer }
	if err := json.Unmarshal(object, &result); err != nil {
		a.Fatalf("%s: %v", object, err)
	}
	return result.Answer
}

var answerInWords = regexp.MustCompile(`kept too long\? (?:<strong>)?([^.<]+)\.`)

func (a asker) inWords(text []byte) metrics.Answer {
	found := answerInWords.FindSubmatch(text)
	for answer, words := range report.Answers {
		if found != nil && words.Words == string(found[1]) {
			return answer
		}
	}
	a.Fatalf("no answer in %s", text)
	return ""
}

func (a asker) inFile(name string) metrics.Answer {
	page, err := os.ReadFile(name)
	if err != nil {
		a.Fatal(err)
	}
	return a.inWords(page)
}

func (a asker) onPage(args ...string) metrics.Answer {
	a.run(append(args, "--out", a.path("page.html"), "--force")...)
	return a.inFile(a.path("page.html"))
}

// inBrowser returns the answers of verify.html about some files, which hold one agreement.
// The card is the last bundle's.
func (a asker) inBrowser(what string, paths ...string) map[string]metrics.Answer {
	var request browser.Request
	for _, path := range paths {
		data, err := os.ReadFile(a.path(path))
		if err != nil {
			a.Fatal(err)
		}
		request.Files = append(request.Files, browser.File{Path: path, Content: bytes.NewReader(data), Size: int64(len(data))})
	}
	answers := map[string]metrics.Answer{}
	var card browser.Result
	browser.Check(a.Context(), request, func(message browser.Message) {
		switch message := message.(type) {
		case browser.Result:
			card = message
		case browser.Done:
			answers["the headline of "+what] = a.inWords([]byte(message.Question + " " + message.Headline))
		}
	})
	answers["the card of "+what] = a.inWords([]byte(card.Reply))
	answers["the saved report of "+what] = a.inWords([]byte(card.Page))
	return answers
}

func (a asker) filesIn(folder string) (paths []string) {
	list, err := packsums.List(os.DirFS(a.path(folder)))
	if err != nil {
		a.Fatal(err)
	}
	for _, file := range list {
		paths = append(paths, folder+"/"+file.Path)
	}
	return paths
}

// ofArchive returns each command's answer about the one agreement of a company.
func (a asker) ofArchive(agreement, principal, pack string) map[string]metrics.Answer {
	db := []string{"--archive", a.path("a.db")}
	ofCompany := slices.Concat(db, []string{"--principal", principal})
	ofAgreement := slices.Concat(db, []string{"--agreement", agreement})
	with := func(flags []string, command ...string) []string { return append(command, flags...) }
	a.run(with(ofCompany, "archive", "pack", "--out", a.path(pack))...)
	reports, _ := filepath.Glob(filepath.Join(a.path(pack), "reports", "*.html"))
	total := regexp.MustCompile(`total: (\w+)`).FindSubmatch(a.run(with(ofCompany, "archive", "copies")...))
	answers := map[string]metrics.Answer{
		"summary":             a.inJSON(with(ofCompany, "archive", "summary")...),
		"summary --by":        a.inJSON(with(ofCompany, "archive", "summary", "--by", "principal")...),
		"copies":              metrics.Answer(total[1]),
		"the portfolio":       a.onPage(with(ofCompany, "report")...),
		"its text":            a.inWords(a.run(with(ofCompany, "report", "--force", "--out", a.path("page.html"))...)),
		"metrics --agreement": a.inWords(a.run(with(ofAgreement, "metrics")...)),
		"report --agreement":  a.onPage(with(ofAgreement, "report")...),
		"its JSON":            a.inJSON(with(ofAgreement, "report", "--force", "--out", a.path("page.html"))...),
		"the pack's index":    a.inFile(filepath.Join(a.path(pack), "index.html")),
		"the pack's report":   a.inFile(reports[0]),
	}
	verdicts := bytes.Split(a.run("verify", a.path(pack), "--json"), []byte("\n"))
	answers["verify, of the pack's bundle"] = a.answerOf(verdicts[0])
	answers["verify, of the pack"] = a.answerOf(verdicts[1])
	answers["verify, in words"] = a.inWords(a.run("verify", a.path(pack)))
	maps.Copy(answers, a.inBrowser("the pack", a.filesIn(pack)...))
	return answers
}

func (a asker) wantOne(answers map[string]metrics.Answer) metrics.Answer {
	for _, answer := range answers {
		if answer == "" || answer != answers["summary"] {
			a.Fatalf("the answers differ: %v", answers)
		}
	}
	return answers["summary"]
}

func TestEveryCommandAndPageGivesTheSameEvidenceTheSameAnswer(t *testing.T) {
	const principal = "urn:org:acme"
	seen := map[metrics.Answer]bool{}
	wentStale := false
	seeded.Check(t, rounds.Of(6, 40), func(rt *rapid.T) {
		a := asker{rt, t.TempDir()}
		profile := rapid.SampledFrom([]string{"storage-free", "storage-free", "storage-paid", "free"}).Draw(rt, "profile")
		p, err := fixtures.NewProvider(t.Context(), a.dir, profile, time.Date(2025, 3, 1, 12, 0, 0, 0, time.UTC))
		if err != nil {
			rt.Fatal(err)
		}
		defer p.Close()
		export := func(agreement string) string {
			path := a.path(agreement + ".zst")
			if err := p.Export(agreement, path); err != nil {
				rt.Fatal(err)
			}
			a.run("import", path, "--archive", a.path("a.db"))
			return path
		}
		terms := fixtures.Terms{Principal: principal, Access: 20 * 24 * time.Hour}
		one := p.Agree("one", terms)
		if err := p.Export("one", a.path("earlier.zst")); err != nil {
			rt.Fatal(err)
		}
		playConduct(rt, p, one, profile != "free")
		bundle := export("one")

		answers := a.ofArchive("one", principal, "pack")
		answers["verify"] = a.inJSON("verify", bundle)
		answers["metrics"] = a.inWords(a.run("metrics", bundle))
		answers["inspect"] = a.inWords(a.run("inspect", bundle))
		answers["report"] = a.onPage("report", bundle)
		maps.Copy(answers, a.inBrowser("two snapshots", "trust.json", "earlier.zst", "one.zst"))
		first := a.wantOne(answers)
		seen[first] = true

		// The archive goes on, and the agreement's exports do not.
		p.Wait(30 * 24 * time.Hour)
		p.Agree("other", fixtures.Terms{})
		export("other")
		later := a.wantOne(a.ofArchive("one", principal, "later"))
		if later == metrics.AnswerPending {
			rt.Fatal("a deadline that is long past reads as not yet due")
		}
		wentStale = wentStale || first == metrics.AnswerPending
	})
	if rounds.Full() && (len(seen) < len(report.Answers) || !wentStale) {
		t.Errorf("the cases gave only %v", seen)
	}
}
