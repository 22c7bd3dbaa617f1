package verify_test

import (
	"testing"

	"github.com/odexaevidence/odexa-evidence/archive/types"

	"github.com/odexaevidence/odexa-evidence/archive"
	"github.com/odexaevidence/odexa-evidence/verify"
)

// Fault, Faults and Code are aliases of internal types, into which apidiff does
// not look. These lines stop compiling if one loses or changes a field or method.
// They cover each line of .ci/api/allowed.txt.
var (
	_ = struct {
		Code    verify.Code `json:"code"`
		Member  string      `json:"member"`
		Line    int         `json:"line"`
		Message string      `json:"message"`
		Hint    string      `json:"hint"`
	}{} == verify.Fault{} // a comparison, unlike a conversion, also holds the tags

	_ []verify.Fault             = verify.Faults{}
	_ func(verify.Faults) string = verify.Faults.Error

	_ verify.Code            = "a string constant"
	_ func(verify.Code) bool = verify.Code.IsFault

	_ *verify.Faults = &new(types.Checked).Faults
	_ *verify.Faults = &new(types.Report).Faults
)

// apidiff does not compare the value of a constant whose type has moved.
func TestDamagedKeepsItsTypeAndValue(t *testing.T) {
	if any(archive.Damaged) != any(verify.Code("archive_damaged")) {
		t.Errorf("got %T %q", archive.Damaged, archive.Damaged)
	}
}
