package exchange_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/api"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/policy"
)

func inPage(pattern string) [][]string {
	return regexp.MustCompile(pattern).FindAllStringSubmatch(string(must(os.ReadFile("../docs/exchange-api.md"))), -1)
}

func blocksInPage(language string) [][]string { return inPage("(?s)```" + language + "\n(.*?)\n```") }

func TestThePagesPolicyGivesThePagesResults(t *testing.T) {
	rules := decode[struct {
		Rules []policy.Rule `json:"rules"`
	}]([]byte(blocksInPage("json")[0][1]), nil).Rules
	rows := inPage("(?m)^\\| `(/\\S+)` \\| ([a-z ]+) \\| (\\w+) \\| (\\d+) \\| (.*) \\|$")
	if len(rows) != 13 {
		t.Fatalf("found %d examples", len(rows))
	}
	for range 2 {
		slices.Reverse(rules)
		for _, row := range rows {
			grant, err := (&policy.Document{Rules: rules}).Evaluate(&wire.Request{
				ResourceURL: wire.URL("https://news.example" + row[1]), Actions: api.Words(strings.Fields(row[2])),
				Purposes: api.Words(row[3:4]), AccessSeconds: wire.Seconds(must(strconv.Atoi(row[4]))), UseSeconds: 1,
			}, "https://provider.example/events")
			got := fmt.Sprint(err)
			if err == nil {
				got = fmt.Sprintf("retention %d, report within %d, price %d",
					grant.RetentionSeconds, grant.ReportUsage[0].DeadlineSeconds, grant.Price.Amount)
			}
			if !strings.Contains(got, row[5]) {
				t.Errorf("%s gives: %s", row[0], got)
			}
		}
	}
}

func TestThePageListsEveryProblem(t *testing.T) {
	var listed, defined []string
	for _, row := range inPage("(?m)^\\| `(\\w+)` \\| (\\d{3}) \\| (yes|no) \\|") {
		listed = append(listed, fmt.Sprintf("%q, %s, %t", row[1], row[2], row[3] == "yes"))
	}
	definition := regexp.MustCompile(`= Refusal\{(".*)\}`)
	for _, source := range must(filepath.Glob("../internal/exchange/api/*.go")) {
		for _, match := range definition.FindAllSubmatch(must(os.ReadFile(source)), -1) {
			defined = append(defined, string(match[1]))
		}
	}
	slices.Sort(listed)
	slices.Sort(defined)
	if len(listed) == 0 || !slices.Equal(listed, defined) {
		t.Errorf("the page lists\n%q\nand the code defines\n%q", listed, defined)
	}
}

// examples sends the page's requests in order, remembering each answer's members.
type examples struct {
	*world
	values map[string]string
	offer  *wire.Doc[wire.Offer]
}

func TestThePagesExamplesRun(t *testing.T) {
	w := start(t, "paid")
	s := w.Service
	e := &examples{world: w, values: map[string]string{
		"agent": s.Agent.Credential.Secret, "gateway": s.Gateway.Credential.Secret, "payer": s.Payer.Credential.Secret,
		"admin": s.Admin.Credential.Secret,
	}}
	must(w.Site.SetPolicy([]byte(e.fill(blocksInPage("json")[0][1]))))
	blocks := blocksInPage("http")
	equal(w, len(blocks), 12)
	for _, block := range blocks {
		e.run(block[1])
	}
	empty := filepath.Join(t.TempDir(), "kept.jsonl")
	w.ok(os.WriteFile(empty, nil, 0o666))
	equal(w, must(s.AuditID(t.Context(), e.values["agreement_id"], empty)).State, "revoked")
}

func (e *examples) fill(text string) string {
	text = strings.NewReplacer("https://news.example", e.Origin.URL, "https://provider.example", e.Provider.URL).
		Replace(text)
	return regexp.MustCompile(`\{\w+\}`).ReplaceAllStringFunc(text, func(name string) string {
		return e.value(name[1 : len(name)-1])
	})
}

func (e *examples) value(name string) string {
	if e.values[name] == "" {
		e.values[name] = e.make(name)
	}
	return e.values[name]
}

// make signs what the page only names.
func (e *examples) make(name string) string {
	s, offer, id := e.Service, &e.offer.Body, wire.ID(e.values["agreement_id"])
	switch name {
	case "terms_hex":
		return offer.TermsDigest.Hex()
	case "mandate":
		return sign(s.Payer.Key, e.mandateFor(e.offer)).Token
	case "acceptance":
		return e.acceptanceWith(e.offer, must(wire.ParseSigned[wire.Mandate](e.value("mandate")))).Acceptance
	case "payment":
		return sign(e.PaymentKey, wire.Payment{
			Binding: offer.Binding, AuthorityDigest: offer.AuthorityDigest, AgreementID: id,
			MandateDigest: must(wire.ParseEnvelope(e.value("mandate"))).Digest,
			PaymentID:     "invoice", State: wire.Confirmed, Amount: offer.Price.Amount, Currency: offer.Price.Currency,
			IssuedAt: e.now(),
		}).Token
	case "report":
		return sign(s.Agent.Key, wire.Report{
			Binding: offer.Binding, AgreementID: id, ReporterID: "agent", EventID: "e", Source: wire.FromClient,
			EventType: wire.ActionCompleted, OccurredAt: e.now(),
			ResourceURL: offer.ResourceURL, PolicyID: offer.PolicyID, PolicyRevision: offer.PolicyRevision,
			Action: "retrieve", Purposes: offer.Purposes,
		}).Token
	}
	panic("the page uses the unknown value " + name)
}

func (e *examples) run(block string) {
	parts := strings.Split(e.fill(block), "\n\n")
	head := strings.Split(parts[0], "\n")
	method, url, _ := strings.Cut(head[0], " ")
	if !strings.HasPrefix(url, "https://") {
		url = e.Service.BaseURL + url
	}
	request := must(http.NewRequest(method, url, strings.NewReader(strings.Join(parts[1:len(parts)-1], ""))))
	for _, line := range head[1:] {
		name, value, _ := strings.Cut(line, ": ")
		request.Header.Set(name, value)
	}
	response := must(e.HTTP.Do(request))
	defer response.Body.Close()
	body := must(io.ReadAll(response.Body))

	status, shown, _ := strings.Cut(parts[len(parts)-1], "\n")
	var got, want any = string(body), shown
	if bytes.HasPrefix(body, []byte("{")) {
		got, want = nil, nil
		e.ok(errors.Join(json.Unmarshal(body, &got), json.Unmarshal([]byte(shown), &want)))
		for name, value := range got.(map[string]any) {
			e.values[name] = fmt.Sprint(value)
		}
	}
	if strconv.Itoa(response.StatusCode) != status || !resembles(got, want) {
		e.t.Fatalf("%s answered %d %s", head[0], response.StatusCode, body)
	}
	if e.offer == nil {
		e.offer = must(wire.ParseDoc[wire.Offer](body))
	}
}

func resembles(got, want any) bool {
	switch want := want.(type) {
	case map[string]any:
		members, _ := got.(map[string]any)
		return maps.EqualFunc(members, want, resembles)
	case []any:
		items, _ := got.([]any)
		return slices.EqualFunc(items, want, resembles)
	case string:
		if prefix, open := strings.CutSuffix(want, "…"); open {
			return strings.HasPrefix(fmt.Sprint(got), prefix)
		}
	}
	return got == want
}
