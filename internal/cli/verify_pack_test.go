package cli

import (
	"archive/zip"
	"os"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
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
