package archiving

import (
	"strings"
	"testing"
)

func TestOnlyAFilesNameMayStandForTheFirstNight(t *testing.T) {
	digest := strings.Repeat("e0", 32)
	for _, text := range []string{
		"2026-03-01", "2026-03-01T12:00:00Z", "2026-03-01T12:00:00.5Z", "03/01/2026", "1.3.2026", "20260301", "2026-W09",
		"1 March", "March 1, 2026", "Mar-2026", "march", "Monday", "yesterday", "last-week", "48h", "-7d", "P7D", "@1772323200", "12",
		digest, digest[:12], "sha256:" + digest, "SHA256=" + digest, "o" + digest[1:], "head sha256:" + digest,
		"HEAD", "null", "None", "$HEAD", "%HEAD%", "${head}.txt", "head*.txt", "-", " ",
	} {
		if mayNameFile(text) {
			t.Errorf("%q passes for a file", text)
		}
	}
	for _, text := range []string{
		"head.txt", "head", ".head", "last-head", "seen", "2026-03-01.txt", "./2026-03-01", "state/head", "my state/head",
		"my head.txt", `C:\audit\head`, "/var/lib/odexa/2026", "marker",
	} {
		if !mayNameFile(text) {
			t.Errorf("%q does not pass for a file", text)
		}
	}
}
