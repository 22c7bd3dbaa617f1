package payment_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/odexaevidence/odexa-evidence/exchange/payment"
)

func TestAListIsReadAsPeopleSaveIt(t *testing.T) {
	want := []payment.Statement{{AgreementID: "a-1", PaymentID: "inv", Amount: 500, Currency: "EUR"}}
	all := payment.Defaults{PaymentID: "inv", Amount: "500", Currency: "EUR"}
	const waiting = `{"outcome":"awaiting_payment","agreement_id":"a-1","price":{"amount":500,"currency":"EUR"}}` + "\n"
	for text, defaults := range map[string]payment.Defaults{
		"agreement_id,payment_id,amount,currency\na-1,inv,500,EUR":                                             {},
		"\uFEFFMarch\r\n\r\nCurrency;Agreement ID;Note;Amount;Payment-ID\r\neur; a-1 ;\"x;y\";500;inv\r\n;;;;": {},
		"agreement_id\tamount\tstate\ra-1\t500\tConfirmed\r":                                                   {PaymentID: "inv", Amount: "7", Currency: "EUR"},
		"# paid\na-1\n":           all,
		"\xff\xfea\x00-\x001\x00": all,
		waiting + `{"outcome":"kept","agreement_id":"a-2"}` + "\n" + waiting: {PaymentID: "inv"},
	} {
		if got, err := payment.ReadList(strings.NewReader(text), "list", defaults); err != nil || !slices.Equal(got, want) {
			t.Errorf("%q gives %+v, %v", text, got, err)
		}
	}
	for text, want := range map[string]string{
		"agreement_id,amount\na-1,500\na-2,5.00": "line 3: the amount", "agreement_id,amount\na-1,5,00": "line 2: it has more",
		"a-1,inv,500,EUR": "more columns than a header", "a-1;inv": "more columns than a header",
		"agreement_id,status\na-1,declined": "confirmed or failed", "agreement_id,amount,Amount": "twice",
		`{"secret":"s"}`: "no result of", "agreement_id,status\na-1,confirmed\na-2,": "line 3: its state is empty",
	} {
		if _, err := payment.ReadList(strings.NewReader(text), "list", all); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gives %v, want %q", text, err, want)
		}
	}
}
