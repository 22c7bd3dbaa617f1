package verify_test

import "github.com/odexaevidence/odexa-evidence/verify"

// Fault, Faults and Code are aliases of internal types, into which apidiff does
// not look. These lines stop compiling if one loses or changes a field or method.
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
)
