package cli

import (
	"archive/zip"
	"encoding/csv"
	"encoding/xml"
	"errors"
	"html"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/odexaevidence/odexa-evidence/fixtures"
	"github.com/odexaevidence/odexa-evidence/internal/cli/cmdutil"
	"github.com/odexaevidence/odexa-evidence/internal/testutil/filestest"
)

func TestResavedKeptRecordsGiveTheSameResult(t *testing.T) {
	d := newDesk(t)
	for name, want := range map[string]struct {
		exit    cmdutil.ExitCode
		pattern string
	}{
		"kept-records-all-present": {cmdutil.ExitSound, `kept records: [1-9]\d* found`},
		"last-reports-withheld":    {cmdutil.ExitFault, `omitted_record`},
	} {
		d.putCase(name)
		results := map[string]bool{}
		for way, text := range filestest.Resaved(readPage(t, "fixtures/format1/cases/"+name+".kept.jsonl")) {
			d.put("kept", text)
			output := d.run(int(want.exit), want.pattern, "verify", "b.zst", "--kept", "kept")
			if way != "blank lines" || want.exit == cmdutil.ExitSound { // they move the line that a fault names
				results[output] = true
			}
		}
		if len(results) != 1 {
			t.Errorf("%s: the results differ: %v", name, results)
		}
	}
	d.put("kept", "\n{\n  \"intake_jws\": \"a.b.c\"\n}\n")
	d.run(2, "line 2 of the kept records is not one whole JSON object", "verify", "b.zst", "--kept", "kept")
}

func TestAResavedAuthorityIsNamedAsTheCause(t *testing.T) {
	d := newDesk(t)
	for _, name := range []string{"free.db", "service-test-key.pem", "odexa-service.json"} {
		d.put(name, readPage(t, "fixtures/format1/stores/"+name))
	}
	d.run(0, "", strings.Fields("build --store free.db --key service-test-key.pem --agreement plain --at 2026-03-02 --out b.zst")...)
	resaved := filestest.Resaved(d.get("odexa-service.json"))
	d.put("crlf.json", resaved["CRLF"])
	d.put("bom.json", resaved["BOM"])
	d.run(2, "re-saving a file", "trust", "add", "bom.json")
	d.run(0, "^pinned", "trust", "add", "crlf.json")
	d.run(1, "(?s)untrusted_authority.*hint: re-saving a file changes its digest", "verify", "b.zst")
	d.run(2, "a file was re-saved", "trust", "add", "odexa-service.json")
}

func TestKeysFromOpenSSL(t *testing.T) {
	d := newDesk(t, "bash", "openssl")
	d.putCase("profile-free")
	d.shell(0, "", `openssl ecparam -name prime256v1 -genkey -out parameters.pem
		openssl ec -in parameters.pem -out sec1.pem; openssl pkey -in sec1.pem -out pkcs8.pem; openssl pkey -in sec1.pem -pubout -out spki.pem
		openssl pkey -in sec1.pem -aes128 -passout pass:secret -out encrypted.pem; openssl ec -in sec1.pem -aes128 -passout pass:secret -out legacy.pem
		openssl ecparam -name secp384r1 -genkey -out p384.pem; openssl ec -in sec1.pem -outform DER -out key.der`)
	d.run(0, "^revoked key", "trust", "revoke", "parameters.pem")
	for _, same := range []string{"sec1.pem", "pkcs8.pem", "spki.pem", "key.der"} {
		d.run(0, "^already revoked key", "trust", "revoke", same)
	}
	for name, want := range map[string]string{"encrypted.pem": "is encrypted", "legacy.pem": "is encrypted", "p384.pem": "P-384", "spki.pem": "holds a public key"} {
		d.run(2, want, "build", "--store", "store.db", "--all", "--dry-run", "--key", name)
	}
}

func TestRecompressedBundlesVerifyAndRepackedOnesSayWhyNot(t *testing.T) {
	d := newDesk(t, "bash", "zstd", "pzstd", "tar", "gzip")
	d.putCase("profile-storage-paid-asset")
	sound := d.shell(0, "^OK", `zstd -qdc b.zst > b.tar; mkdir x; tar -xf b.tar -C x; tar -tf b.tar > names; odexa-evidence verify - < b.zst`)
	// From a pipe, zstd cannot shrink its window to the input.
	for _, pack := range []string{"cat b.tar | zstd -19", "cat b.tar | zstd --long", "pzstd -qc b.tar", "tar -cf - -C x -T names | zstd"} {
		d.shell(0, "^"+regexp.QuoteMeta(sound)+"$", pack+" > again; odexa-evidence verify - < again")
	}
	const wayOut = `(?s).*hint: it seems to have been repacked.*verify the folder`
	for _, c := range [][2]string{
		{"cat b.tar", "a plain tar archive"},
		{"gzip -c b.tar", "compressed with gzip"},
		{"gzip -c b.zst", "compressed with gzip"},
		{"sort -r names | tar -cf - -C x -T - | zstd", "the first entry is"},
		{"(sed 1q names; sed 1d names | sort -r) | tar -cf - -C x -T - | zstd", "out of the manifest's order"},
		{"sed 's,^,./,' names | tar -cf - -C x -T - | zstd", `the first entry is "./manifest.jws"`},
		{"tar -cf - -C x . | zstd", "a folder"},
		{"tar -cf - x | zstd", "a folder"},
		{"touch x/._manifest.jws; (echo ._manifest.jws; cat names) | tar -cf - -C x -T - | zstd", `the first entry is "._manifest.jws"`},
		{"touch x/agreement/._terms.txt; (cat names; echo agreement/._terms.txt) | tar -cf - -C x -T - | zstd", `\._terms.txt\s+the manifest does not list`},
	} {
		d.shell(1, c[1]+wayOut, c[0]+" > again; odexa-evidence verify again")
	}
	var zipped strings.Builder
	packer := zip.NewWriter(&zipped)
	d.must(errors.Join(packer.AddFS(os.DirFS(filepath.Join(d.dir, "x"))), packer.Close()))
	d.put("b.zip", zipped.String())
	d.run(1, "a zip archive"+wayOut, "verify", "b.zip")
	d.run(1, "a zip archive"+wayOut, "metrics", "b.zip")

	// The way out works.
	d.run(1, wayOut, "verify", "x")
	d.shell(0, "^OK x", "find x -name '._*' -delete; odexa-evidence verify x")
}

var readingCommands = [][]string{
	{"verify", "b.zst"}, {"verify", "b.zst", "--json"}, {"metrics", "b.zst", "--as-of", "2026-03-01T13:01:00+01:00"}, {"metrics", "b.zst", "--csv", "copies"},
	{"inspect", "b.zst"}, {"trust", "list"}, {"report", "b.zst", "--out", "r.html", "--force"},
}

func TestResultsDoNotDependOnZoneLocaleOrHome(t *testing.T) {
	d := newDesk(t)
	d.putCase("kept-too-long")
	results := func(env ...string) (all string) {
		d.env = append(d.env, env...)
		for _, args := range readingCommands {
			all += d.run(0, "2026", args...)
		}
		return all + d.get("r.html")
	}
	if results("TZ=UTC", "LC_ALL=C") != results("TZ=Pacific/Chatham", "LC_ALL=tr_TR.UTF-8", "LANG=de_DE.UTF-8", "HOME=", "TMPDIR="+filepath.Join(d.dir, "absent")) {
		t.Error("the results differ")
	}
}

func TestAClosedPipeIsQuietButNeverExits0(t *testing.T) {
	d := newDesk(t)
	d.putCase("kept-too-long")
	for _, args := range append(slices.Clone(readingCommands), []string{"--help"}, []string{"--version"}, []string{"verify", "b.zst", "--fail-on", "findings"}) {
		reader, writer, err := os.Pipe()
		d.must(err)
		reader.Close()
		var messages strings.Builder
		cmd := d.command(cmdutil.Name, args...)
		cmd.Stdout, cmd.Stderr = writer, &messages
		cmd.Run()
		writer.Close()
		if cmd.ProcessState.ExitCode() != 2 || messages.Len() > 0 {
			t.Errorf("%s: %v, with %q", args, cmd.ProcessState, &messages)
		}
	}
}

func TestAFailedWriteToStandardOutputIsNamed(t *testing.T) {
	d := newDesk(t)
	d.putCase("kept-too-long")
	readOnly, err := os.Open(filepath.Join(d.dir, "b.zst"))
	d.must(err)
	defer readOnly.Close()
	var messages strings.Builder
	cmd := d.command(cmdutil.Name, "verify", "b.zst")
	cmd.Stdout = readOnly
	cmd.Stderr = &messages
	cmd.Run()
	if cmd.ProcessState.ExitCode() != 2 || !regexp.MustCompile(`^odexa-evidence: cannot write the result: .*\n$`).MatchString(messages.String()) {
		t.Errorf("%v, with %q", cmd.ProcessState, &messages)
	}
}

func TestASendersTextStaysText(t *testing.T) {
	d := newDesk(t)
	const formula, script, name = "=1+1", `<script>alert("x")</script>`, "\x1b[2J<img src=x>&.zst"
	p, err := fixtures.NewProvider(t.Context(), d.dir, "storage-free", time.Date(2026, 3, 1, 0, 0, 0, 0, time.UTC))
	d.must(err)
	a := p.Agree("</title>"+script, fixtures.Terms{Retention: time.Hour})
	root := a.Write(formula, nil)
	child := a.Write(script, root)
	a.Send(root, child, a.Start(root), a.Start(child), a.Start(child))
	p.Wait(2 * time.Hour)
	a.Send(a.End(root), a.End(child))
	d.must(errors.Join(p.Export("</title>"+script, filepath.Join(d.dir, name)), p.Close()))

	printed := d.run(3, `\\x1b\[2J`, "verify", name, "--fail-on", "findings", "--junit", "j.xml") + d.run(0, "", "report", name, "--out", "r.html") +
		d.run(0, "", "metrics", name) + d.run(0, "", "inspect", name, "--copy", script) + d.run(2, "", "inspect", name, "--trust", "absent", "--event", formula)
	page := d.get("r.html")
	if strings.Contains(printed+page+d.get("j.xml"), "\x1b") {
		t.Error("an escape code came through")
	}
	if strings.Contains(page, "<script") || strings.Contains(page, "<img") || !strings.Contains(html.UnescapeString(page), "Copy "+script) {
		t.Errorf("the page does not keep the ids as text:\n%s", page)
	}
	var junit struct {
		Failure string `xml:"testsuite>testcase>failure"`
	}
	d.must(xml.Unmarshal([]byte(d.get("j.xml")), &junit))
	if !strings.Contains(junit.Failure, "</title><script>") {
		t.Errorf("the JUnit failure is %q", junit.Failure)
	}
	for table, column := range map[string]int{"copies": 0, "findings": 1} {
		rows, err := csv.NewReader(strings.NewReader(d.run(0, "", "metrics", name, "--csv", table))).ReadAll()
		d.must(err)
		if !slices.ContainsFunc(rows, func(row []string) bool { return row[column] == "'"+formula }) || slices.Contains(slices.Concat(rows...), formula) {
			t.Errorf("the %s table is %q", table, rows)
		}
	}
}

func TestTheReportsOwnCommandReproducesIt(t *testing.T) {
	d := newDesk(t, "bash")
	d.putCase("two-ends")
	const name = "-it's $HOME.zst"
	d.put(name, d.get("b.zst"))
	d.run(0, "", "report", "--out", "r.html", "--", name)
	shown := regexp.MustCompile(`<pre>(odexa-evidence report .*)</pre>`).FindStringSubmatch(d.get("r.html"))
	d.shell(0, "", html.UnescapeString(shown[1]))
	if d.get("reproduced.html") != d.get("r.html") {
		t.Error("the two pages differ")
	}
}
