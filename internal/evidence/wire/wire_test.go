package wire

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"reflect"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
)

func decodes[T any](text string) error {
	_, err := Decode[T]([]byte(text))
	return err
}

func TestValues(t *testing.T) {
	hex := strings.Repeat("ab", 32)
	long := func(n int) string { return strings.Repeat("a", n) }
	for _, c := range []struct {
		decode    func(string) error
		good, bad []string
	}{
		{decodes[Int], []string{`0`, ` 7 `, `9007199254740991`},
			[]string{`9007199254740992`, `-0`, `-1`, `+1`, `01`, `1.0`, `1e2`, `"1"`, `null`, `1 1`, ``, "\uFEFF1"}},
		{decodes[Seconds], []string{`3155760000`}, []string{`3155760001`}},
		{decodes[Time], []string{`"1970-01-01T00:00:00Z"`, `"2028-02-29T23:59:59Z"`, `"9999-12-31T23:59:59\u005a"`},
			[]string{`"1969-12-31T23:59:59Z"`, `"2026-02-29T00:00:00Z"`, `"2026-03-01T12:00:60Z"`, `"2026-03-01T24:00:00Z"`, `"2026-03-01T12:00:00.0Z"`,
				`"2026-03-01T12:00:00+00:00"`, `"2026-03-01t12:00:00Z"`, `"2026-03-01T12:00:00z"`, `"2026-03-01T1:00:00Z"`, `"2026-03-01"`, `0`}},
		{decodes[ID], []string{`"!"`, `"\"~\\"`, `"\u0041"`, `"` + long(256) + `"`},
			[]string{`""`, `"a b"`, `"é"`, `"\u007f"`, `"\n"`, `"` + long(257) + `"`}},
		{decodes[string], []string{`"\ud83d\ude00"`}, []string{`"\ud83d"`, "\"\xff\""}},
		{decodes[Digest], []string{`"sha256:` + hex + `"`},
			[]string{`"` + hex + `"`, `"sha256:` + strings.ToUpper(hex) + `"`, `"SHA256:` + hex + `"`, `"sha256:` + hex[2:] + `"`, `"sha256:g` + hex[1:] + `"`}},
		{decodes[Origin], []string{`"https://a"`, `"https://a-1.example:8443"`, `"https://[::1]"`, `"https://[2001:db8::a]:1"`},
			[]string{`"http://a"`, `"https://"`, `"https://A"`, `"https://a/"`, `"https://a:"`, `"https://a:x"`, `"https://:1"`, `"https://a:65536"`,
				`"https://u@a"`, `"https://a_b"`, `"https://[::A]"`, `"https://[1.2.3.4]"`, `"https://[::1%25a]"`, `"https://[::1"`, `"https://["`}},
		{decodes[URL], []string{`"https://a/"`, `"https://a//.../.a?/../"`, `"https://a/` + long(2038) + `"`},
			[]string{`"https://a"`, `"https://a?x=/"`, `"/a"`, `""`, `"https://a/#"`, `"https://a/\\"`, `"https://a/ "`, `"https://a/./"`, `"https://a/b/.."`,
				`"https://a/%2e%2E/"`, `"https://a/.%2e?x"`, `"https://a/` + long(2039) + `"`}},
		{decodes[Words], []string{`["a","b_.-9"]`, `["` + long(64) + `"]`},
			[]string{`[]`, `["a","a"]`, `["A"]`, `["1"]`, `[""]`, `[null]`, `["a",]`, `"a"`, `["` + long(65) + `"]`}},
		{decodes[Currency], []string{`"EUR"`}, []string{`"eur"`, `"EURO"`}},
		{decodes[Bytes32], []string{`"` + long(42) + `A"`}, []string{`"` + long(43) + `"`, `"` + long(42) + `A="`, `"` + long(42) + `\nA"`, `"AAAA"`}},
		{decodes[JWK], nil, []string{`{"kty":"EC","crv":"P-256","x":"` + long(42) + `A","y":"` + long(42) + `A"}`}},
		{decodes[struct {
			A Int  `json:"a"`
			N *Int `json:"n"`
			O *Int `json:"o,omitzero"`
		}], []string{`{"a":1,"n":null}`, ` { "o":1, "n":1, "\u0061":1 } `},
			[]string{`{"a":1}`, `{"n":1}`, `{"a":null,"n":1}`, `{"a":1,"n":1,"o":null}`, `{"A":1,"n":1}`, `{"a":1,"n":1,"\u0061":1}`,
				`{"a":1,"n":1,"x":1}`, `{"a":1,"n":1}x`, `{"a":1,"n":1,}`, `{"a":1 "n":1}`, `{"a":1,"n":1`, `null`, `[]`}},
	} {
		for _, text := range c.good {
			if err := c.decode(text); err != nil {
				t.Errorf("%s: %v", text, err)
			}
		}
		for _, text := range c.bad {
			if c.decode(text) == nil {
				t.Errorf("%s was accepted", text)
			}
		}
	}
}

func TestPolicyIsOpenButStrict(t *testing.T) {
	const fixed = `"protocol_version":"1.2.0-draft.3","origin":"https://a","policy_id":"p","revision":1`
	nested := func(depth int) string { return strings.Repeat("[", depth) + strings.Repeat("]", depth) }
	for text, good := range map[string]bool{
		`{` + fixed + `,"x":[null,-0.5e999,{"Revision":""}]}`: true,
		`{` + fixed + `,"x":` + nested(31) + `}`:              true,
		`{` + fixed + `,"x":` + nested(32) + `}`:              false,
		`{` + fixed + `,"x":{"a":1,"a":1}}`:                   false,
		`{` + fixed + `,"x":"\ud800"}`:                        false,
		`{` + fixed + `.0}`:                                   false,
		`{` + fixed + `}{}`:                                   false,
		`{"origin":"https://a"}`:                              false,
		`null`:                                                false,
		`[]`:                                                  false,
	} {
		if _, err := ParsePolicy([]byte(text)); (err == nil) != good {
			t.Errorf("%s: %v", text, err)
		}
	}
}

func signedSample(t testing.TB) (*Signed[Intake], JWK) {
	key, _ := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	public, _ := JWKOf(&key.PublicKey)
	record, err := Sign(Signer{"k", key}, Intake{Binding: Binding{ProtocolVersion, "https://a", "s", "https://a", nil}, AgreementID: "a", Ref: Ref{"r", "e", Digest{}}})
	if err != nil {
		t.Fatal(err)
	}
	return record, public
}

// Each of these passes jwx's own Verify.
func TestTokensAreTakenExactlyAsReceived(t *testing.T) {
	record, key := signedSample(t)
	if !record.SignedBy(key) {
		t.Fatal("a sound record does not verify")
	}
	parts := strings.Split(record.Token, ".")
	withHeader := func(header string) string {
		return strictBase64.EncodeToString([]byte(header)) + "." + parts[1] + "." + parts[2]
	}
	for name, token := range map[string]string{
		"padding":            record.Token + "==",
		"final line end":     record.Token + "\n",
		"inner line end":     record.Token[:9] + "\r\n" + record.Token[9:],
		"trailing bits":      record.Token[:len(record.Token)-1] + string(record.Token[len(record.Token)-1]+1),
		"bytes after header": withHeader(`{"alg":"ES256","kid":"k","typ":"odexa-intake+jws"}x`),
		"repeated alg":       withHeader(`{"alg":"none","alg":"ES256","kid":"k","typ":"odexa-intake+jws"}`),
		"crit":               withHeader(`{"alg":"ES256","kid":"k","typ":"odexa-intake+jws","crit":["x"]}`),
		"no alg":             withHeader(`{"kid":"k","typ":"odexa-intake+jws"}`),
		"four parts":         record.Token + ".",
	} {
		if _, err := ParseSigned[Intake](token); err == nil {
			t.Errorf("%s was accepted", name)
		}
	}
	respaced, err := ParseSigned[Intake](withHeader(`{"alg":"ES256", "kid":"k","typ":"odexa-intake+jws"}`))
	if err != nil || respaced.SignedBy(key) {
		t.Errorf("a respaced header must parse and fail its signature: %v", err)
	}
}

func TestThumbprint(t *testing.T) {
	_, key := signedSample(t)
	want := DigestOf([]byte(`{"crv":"P-256","kty":"EC","x":"` + key.X.String() + `","y":"` + key.Y.String() + `"}`))
	if key.Thumbprint() != Bytes32(want) {
		t.Errorf("got %s, want %s", key.Thumbprint(), Bytes32(want))
	}
}

func TestPlaceOf(t *testing.T) {
	for _, path := range []string{"reports/1.jsonl", "reports/000000.jsonl", "reports/+00001.jsonl", "reports/1000000.jsonl", "authority/000001.jsonl",
		"agreement/000001.jsonl", "./manifest.jws", "outside/000001.jsonl", "x/000001.jsonl", ""} {
		if place := PlaceOf(path); place.Section != Outside {
			t.Errorf("%q is at %v", path, place)
		}
	}
}

// agreesWithLibrary requires that whatever Decode accepts, the JSON library
// reads the same way, and that it survives being encoded again.
func agreesWithLibrary[T any](t *testing.T, data []byte) {
	ours, err := Decode[T](data)
	if err != nil {
		return
	}
	var theirs T
	if err := json.Unmarshal(data, &theirs, json.RejectUnknownMembers(true)); err != nil || !reflect.DeepEqual(*ours, theirs) {
		t.Fatalf("%q: we read %+v, the library %+v (%v)", data, *ours, theirs, err)
	}
	if again, err := Decode[T](Encode(ours)); err != nil || !reflect.DeepEqual(ours, again) {
		t.Fatalf("%q changes when encoded again: %v", data, err)
	}
}

func FuzzPayload(f *testing.F) {
	record, key := signedSample(f)
	binding, ref := record.Body.Binding, record.Body.Ref
	f.Add(record.Payload)
	f.Add(Encode(Policy{ProtocolVersion, "https://[::1]:1", "p", 1}))
	f.Add(Encode(Report{Binding: binding, AgreementID: "a", ReporterID: "r", EventID: "e", Source: FromClient, EventType: ActionCompleted,
		ResourceURL: "https://a/b?c", PolicyID: "p", Action: Store, Purposes: Words{"p"}, DerivedFrom: Refs{ref},
		CopyContext: &CopyContext{CopyID: "c", ParentWrite: &ref, Medium: Disk}}))
	f.Add(Encode(Authority{ProtocolVersion, "https://a", 1, nil, 0, 1,
		[]Service{{"s", "https://a", "https://a/", nil, Words{"c"}, []URL{"https://a/"}, []ServiceKey{{"k", key, 0, 1}}}}}))
	f.Fuzz(func(t *testing.T, data []byte) {
		agreesWithLibrary[Intake](t, data)
		agreesWithLibrary[Report](t, data)
		agreesWithLibrary[Authority](t, data)
		if policy, err := ParsePolicy(data); err == nil && policy.Body.PolicyID == "" {
			t.Fatalf("%q passed without a policy_id", data)
		}
	})
}

func FuzzToken(f *testing.F) {
	record, key := signedSample(f)
	f.Add(record.Token)
	f.Fuzz(func(t *testing.T, token string) {
		parsed, err := ParseSigned[Intake](token)
		if err != nil {
			return
		}
		if _, rest, _ := strings.Cut(token, "."); rest != strictBase64.EncodeToString(parsed.Payload)+"."+strictBase64.EncodeToString(parsed.signature[:]) {
			t.Fatalf("%q is not canonical", token)
		}
		if token != record.Token && parsed.SignedBy(key) {
			t.Fatalf("%q verifies, and was never signed", token)
		}
	})
}
