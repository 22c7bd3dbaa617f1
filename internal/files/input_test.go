package files

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"
	"testing"
	"testing/iotest"
)

func TestASecretInPlaceOfAPathIsNotRepeated(t *testing.T) {
	const secret = "MIGHAgEAMBMGByqGSM49AgEGCCqG/M49AwEHBG0wawIBAQQg"
	for _, given := range []string{
		"-----BEGIN PRIVATE KEY-----\n" + secret + "\n-----END PRIVATE KEY-----",
		"-----BEGIN EC PRIVATE KEY----- " + secret,
		`{"kty":"EC","d":"` + secret + `"}`,
		"{\n  \"base_url\": \"https://a.example/\",\n  \"secret\": \"" + secret + "\"\n}",
		`{format:odexa-credential-1,secret:` + secret + `}`,
		secret,
		strings.Repeat(secret+"\n", 200),
	} {
		if _, err := ReadText(given, 100); !errors.Is(err, ErrSecretAsName) || strings.Contains(err.Error(), secret[:8]) {
			t.Errorf("%.40q gave %v", given, err)
		}
	}
	for _, path := range []string{"service.pem", "/run/secrets/odexa-service-signing-key", filepath.Join(t.TempDir(), "Key1"), "{id}.pem"} {
		if _, err := Read(path, 100); !errors.Is(err, fs.ErrNotExist) || !strings.Contains(err.Error(), path) {
			t.Errorf("%s gave %v", path, err)
		}
	}
}

func TestLinesAreTheSameHoweverTheyWereSaved(t *testing.T) {
	for _, text := range []string{"a\n\nb\n", "a\r\n\r\nb", "a\r\rb\r", "\uFEFF a\t\n \n\uFEFFb", "\xff\xfea\x00\r\x00\n\x00\n\x00b\x00"} {
		got := ""
		err := Lines(iotest.OneByteReader(strings.NewReader(text)), "list", 100, func(number int, line string) error {
			got += fmt.Sprintf("%d=%s ", number, line)
			return nil
		})
		if got != "1=a 3=b " || err != nil {
			t.Errorf("%q gave %q, %v", text, got, err)
		}
	}
}

type endless byte

func (e endless) Read(data []byte) (int, error) {
	for i := range data {
		data[i] = byte(e)
	}
	return len(data), nil
}

func TestAnEndlessListIsRefusedInLittleMemory(t *testing.T) {
	for input, want := range map[endless]string{'\n': "list is larger than the limit of 2.0 MiB", 'x': "list, line 1: it is over the limit"} {
		allocations := testing.AllocsPerRun(1, func() {
			if err := Lines(input, "list", 2<<20, nil); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v, want %q", err, want)
			}
		})
		if allocations > 100 {
			t.Errorf("%v allocations", allocations)
		}
	}
}
