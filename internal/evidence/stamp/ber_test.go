package stamp_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/stamp"
)

func TestBERIsNamedAndATruncatedStampIsNotCalledBER(t *testing.T) {
	authority, _ := newAuthority()
	tree := treeOf(3)
	token := must(authority.Token(tree.Root()))
	length, contents := token[2:4], token[4:]
	indefinite := slices.Concat([]byte{0x30, 0x80}, contents, []byte{0, 0})
	for name, data := range map[string][]byte{
		"indefinite":  indefinite,
		"padded":      slices.Concat([]byte{0x30, 0x84, 0, 0}, length, contents),
		"in a record": tree.Record(0, indefinite),
	} {
		if _, err := stamp.Parse(data); err == nil || !strings.Contains(err.Error(), "is encoded in BER") {
			t.Errorf("%s: got %v", name, err)
		}
	}
	for size := range token {
		if _, err := stamp.Parse(token[:size]); err == nil || !strings.Contains(err.Error(), "cut short") {
			t.Errorf("%d bytes: got %v", size, err)
		}
	}
}
