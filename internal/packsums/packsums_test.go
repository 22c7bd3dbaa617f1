package packsums

import (
	"archive/zip"
	"bytes"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func fileOf(text string) *fstest.MapFile { return &fstest.MapFile{Data: []byte(text)} }

// samplePack has files that hold their own names.
func samplePack() fstest.MapFS {
	pack := fstest.MapFS{}
	var sums string
	for _, name := range []string{"bundles/a.zst", "bundles/a.zst.ers", IndexFile} {
		pack[name] = fileOf(name)
		sums += fmt.Sprintf("%x  %s\n", sha256.Sum256([]byte(name)), name)
	}
	pack[SumsFile] = fileOf(sums)
	return pack
}

func zipOf(pack fstest.MapFS, rename func(string) string) []byte {
	var data bytes.Buffer
	w := zip.NewWriter(&data)
	for name, file := range pack {
		header := &zip.FileHeader{Name: rename(name), Method: zip.Deflate}
		header.SetMode(file.Mode)
		must(must(w.CreateHeader(header)).Write(file.Data))
	}
	w.Close()
	return data.Bytes()
}

func unzip(data []byte) ([]File, error) { return Unzip(bytes.NewReader(data), int64(len(data))) }

func asIs(name string) string { return name }

func onWindows(name string) string { return "St\x81cke\\" + strings.ReplaceAll(name, "/", `\`) }

func TestEachDifferenceIsNamedInAFolderAndInAZip(t *testing.T) {
	rewrite := func(old, new string) func(fstest.MapFS) {
		return func(p fstest.MapFS) { p[SumsFile] = fileOf(strings.ReplaceAll(string(p[SumsFile].Data), old, new)) }
	}
	for _, c := range []struct {
		edit func(fstest.MapFS)
		want string
	}{
		{func(fstest.MapFS) {}, ""},
		{rewrite("\n", "\r\n"), ""},
		{rewrite("  ", " *./"), ""},
		{func(p fstest.MapFS) { p[".DS_Store"], p["bundles/._a.zst"] = fileOf(""), fileOf("") }, ""},
		{func(p fstest.MapFS) { delete(p, "bundles/a.zst.ers") }, "missing: bundles/a.zst.ers"},
		{func(p fstest.MapFS) { delete(p, SumsFile) }, "missing: SHA256SUMS"},
		{func(p fstest.MapFS) { delete(p, IndexFile) }, "missing: index.html"},
		{func(p fstest.MapFS) { p[IndexFile] = fileOf("No.") }, "changed: index.html"},
		{func(p fstest.MapFS) { p[IndexFile].Mode = fs.ModeNamedPipe }, "changed: index.html"},
		{func(p fstest.MapFS) { p["bundles/b.zst"] = fileOf("") }, "unlisted: bundles/b.zst"},
		{rewrite("  index", "  ../index"), "missing: ../index.html, unlisted: index.html"},
	} {
		pack := samplePack()
		c.edit(pack)
		lists := [][]File{must(List(pack)), must(unzip(zipOf(pack, asIs))), must(unzip(zipOf(pack, onWindows)))}
		for i, list := range lists {
			result := must(Find(list)[0].Check(t.Context()))
			if got := strings.Join(result.Lines(), ", "); got != c.want || result.Matches() != (c.want == "") {
				t.Errorf("list %d: got %q, want %q", i, got, c.want)
			}
		}
	}
}

func TestAListThatCannotBeReadIsAnError(t *testing.T) {
	for _, line := range []string{"d41d8cd9  index.html", strings.Repeat("0", 64) + "  index.html"} {
		pack := samplePack()
		pack[SumsFile].Data = append(pack[SumsFile].Data, line...)
		_, err := Find(must(List(pack)))[0].Check(t.Context())
		if err == nil || !strings.Contains(err.Error(), "SHA256SUMS, line 4") {
			t.Errorf("%s: got %v", line, err)
		}
	}
}

func TestOnlyPacksAreFound(t *testing.T) {
	var list []File
	names := "a/SHA256SUMS a/index.html b/c/index.html b/c/bundles/x inbox/SHA256SUMS inbox/x.zst work/bundles/x"
	for name := range strings.FieldsSeq(names) {
		list = append(list, File{Path: name})
	}
	var found []string
	for _, pack := range Find(list) {
		found = append(found, pack.Dir+" has "+pack.Files[1].Path)
	}
	if want := []string{"a has index.html", "b/c has bundles/x"}; !slices.Equal(found, want) {
		t.Errorf("got %q, want %q", found, want)
	}
}

func TestAZipPastALimitOrInDoubtIsRefused(t *testing.T) {
	whole := zipOf(samplePack(), asIs)
	locked := slices.Clone(whole)
	locked[bytes.Index(locked, []byte("PK\x01\x02"))+8] |= 1
	for want, data := range map[string][]byte{
		"times its size":    zipOf(fstest.MapFS{"zeros": {Data: make([]byte, 2*freeZipBytes)}}, asIs),
		"cut short":         whole[:len(whole)/2],
		"password":          locked,
		"duplicate":         zipOf(samplePack(), func(string) string { return IndexFile }),
		"within each other": zipOf(samplePack(), func(name string) string { return strings.Repeat("a/", 99) + name }),
	} {
		if _, err := unzip(data); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
