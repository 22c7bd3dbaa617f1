package cli

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/diff"
	"github.com/rogpeppe/go-internal/txtar"
)

// TestRecordedOutputs runs the auditing commands on the frozen fixtures. Each file in
// testdata/recorded starts with a list of commands, and then has what each one gave.
// After a change that is meant, -update records them anew.
func TestRecordedOutputs(t *testing.T) {
	paths, _ := filepath.Glob("testdata/recorded/*.txtar")
	if len(paths) == 0 {
		t.Fatal("there are no recordings")
	}
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			path, err := filepath.Abs(path)
			if err != nil {
				t.Fatal(err)
			}
			want, err := txtar.ParseFile(path)
			if err != nil {
				t.Fatal(err)
			}
			got := txtar.Format(record(t, want.Comment))
			if *update {
				err = os.WriteFile(path, got, 0o666)
			} else if changes := diff.Diff("recorded", txtar.Format(want), "now", got); changes != nil {
				err = fmt.Errorf("%s", changes)
			}
			if err != nil {
				t.Error(err)
			}
		})
	}
}

// record runs each line in a new folder. "cp FIXTURE NAME" and "cat FILE" are not the program's.
func record(t *testing.T, commands []byte) *txtar.Archive {
	fixtures, err := filepath.Abs("../../fixtures")
	if err != nil {
		t.Fatal(err)
	}
	t.Chdir(t.TempDir())
	t.Setenv("ODEXA_ARCHIVE", "")
	t.Setenv("ODEXA_TRUST", "")
	recording := &txtar.Archive{Comment: commands}
	for line := range strings.Lines(string(commands)) {
		var out bytes.Buffer
		var data []byte
		switch args := strings.Fields(line); {
		case len(args) == 0 || args[0] == "#":
		case args[0] == "cp":
			if data, err = os.ReadFile(filepath.Join(fixtures, args[1])); err == nil {
				err = os.WriteFile(args[2], data, 0o666)
			}
		case args[0] == "cat":
			data, err = os.ReadFile(args[1])
			out.Write(data)
		default:
			var stderr bytes.Buffer
			code := runHere(t.Context(), args, nil, &out, &stderr)
			fmt.Fprintf(&out, "[exit %d]\n%s", code, &stderr)
		}
		if err != nil {
			t.Fatalf("%s: %v", line, err)
		}
		if out.Len() > 0 {
			recording.Files = append(recording.Files, txtar.File{Name: strings.TrimSpace(line), Data: steady(out.Bytes())})
		}
	}
	return recording
}

var (
	styleSheet = regexp.MustCompile(`(?s)<style>.*?</style>`)
	// ages matches the age of a snapshot in text, JSON and CSV.
	ages = regexp.MustCompile(`(?m)( \d+d$| \d+d old|"age_seconds":\d+|,\d{7,},sha256)`)
)

// steady hides what changes with the clock, and shortens each style sheet to its digest.
func steady(output []byte) []byte {
	output = styleSheet.ReplaceAllFunc(output, func(sheet []byte) []byte {
		return fmt.Appendf(nil, "<style>%.8x</style>", sha256.Sum256(sheet))
	})
	output = bytes.ReplaceAll(output, []byte("\r\n"), []byte("\\r\n"))
	return ages.ReplaceAll(output, []byte("[age]"))
}
