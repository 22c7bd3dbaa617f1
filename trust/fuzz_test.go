package trust

import (
	"os"
	"reflect"
	"regexp"
	"testing"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/trustfile"
)

// A trust file is either refused with its line, or survives being saved again.
func FuzzTrustFile(f *testing.F) {
	for _, name := range []string{"pinned-parties", "revoked-service-key", "empty-trust"} {
		text, err := os.ReadFile("../fixtures/format1/cases/" + name + ".trust.json")
		if err != nil {
			f.Fatal(err)
		}
		f.Add(text)
	}
	namesLine := regexp.MustCompile(`line [1-9]`)
	f.Fuzz(func(t *testing.T, text []byte) {
		contents, err := trustfile.Parse(text)
		if err != nil {
			if !namesLine.MatchString(err.Error()) {
				t.Fatalf("no line in %q", err)
			}
			return
		}
		if again, err := trustfile.Parse(contents.Text()); err != nil || !reflect.DeepEqual(contents.Anchors(), again.Anchors()) {
			t.Fatalf("%q changes when saved: %v", text, err)
		}
	})
}
