package cli

import (
	"archive/zip"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/odexaevidence/odexa-evidence/internal/browser"
	"github.com/odexaevidence/odexa-evidence/internal/packsums"
	"github.com/odexaevidence/odexa-evidence/internal/report"
)

// TestVerifyPack gives its script the command `zip FILE FOLDER`.
func TestVerifyPack(t *testing.T) {
	params := scriptParams(t, "testdata/pack")
	params.Cmds["zip"] = func(ts *testscript.TestScript, _ bool, args []string) {
		file, err := os.Create(ts.MkAbs(args[0]))
		ts.Check(err)
		defer file.Close()
		w := zip.NewWriter(file)
		ts.Check(w.AddFS(os.DirFS(ts.MkAbs(args[1]))))
		ts.Check(w.Close())
	}
	testscript.Run(t, params)
}

func TestASelectionSaysSoWhereverItsAnswerIsGiven(t *testing.T) {
	d := newDesk(t)
	d.run(0, "portfolio", "demo")
	portfolio := filepath.Join(d.dir, "odexa-demo", "portfolio")
	trustFile := "--trust=" + filepath.Join(portfolio, "trust.json")
	// This company has breaches, which the filter leaves out.
	d.run(0, "packed", "archive", "pack", "--archive", filepath.Join(portfolio, "evidence.db"), trustFile,
		"--principal", "urn:example:answers", "--verdict", "within", "--out", "pack")
	d.run(0, `too long\? No\..* is a selection`, "verify", "pack", trustFile)

	list, err := packsums.List(os.DirFS(filepath.Join(d.dir, "pack")))
	d.must(err)
	var request browser.Request
	for _, file := range list {
		path := "pack/" + file.Path
		text := strings.NewReader(d.get(path))
		request.Files = append(request.Files, browser.File{Path: path, Content: text, Size: text.Size()})
	}
	var done browser.Done
	browser.Check(t.Context(), request, func(message browser.Message) { done, _ = message.(browser.Done) })
	if done.Headline != "No." || done.Tone == report.Good || !strings.Contains(done.Detail, "is a selection") {
		t.Errorf("the browser says %+v", done)
	}
}
