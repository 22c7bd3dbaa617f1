// Package forge takes apart a bundle that package fixtures made, and signs it
// again after a change. Tests and benchmarks use it to make bundles that are
// authentic but break one rule. It panics where a test would fail.
package forge

import (
	"bytes"
	"crypto/ecdsa"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/container"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/keyfile"
)

// File is one member.
type File struct {
	Path string
	Data []byte
}

// Bundle is a bundle in memory, with the keys that signed it.
type Bundle struct {
	Manifest wire.Manifest
	Files    []File // without the manifest

	keys map[wire.ID]*ecdsa.PrivateKey
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// Load reads a bundle file, and the provider's keys from the same folder.
func Load(path string) *Bundle {
	b := &Bundle{keys: map[wire.ID]*ecdsa.PrivateKey{}}
	for _, key := range must(filepath.Glob(filepath.Join(filepath.Dir(path), "*.pem"))) {
		b.keys[wire.ID(strings.TrimSuffix(filepath.Base(key), ".pem")+"-1")] = must(keyfile.Private(key))
	}
	src := container.NewReader(bytes.NewReader(must(os.ReadFile(path))))
	defer src.Close()
	for {
		name, _, err := src.Next()
		if err == io.EOF {
			return b
		}
		data := must(io.ReadAll(must(src, err)))
		if name == wire.ManifestPath {
			b.Manifest = *must(wire.ParseSigned[wire.Manifest](string(data))).Body
		} else {
			b.Files = append(b.Files, File{name, data})
		}
	}
}

// Clone returns a bundle that can be changed apart from b.
func (b *Bundle) Clone() *Bundle {
	clone := &Bundle{b.Manifest, slices.Clone(b.Files), b.keys}
	clone.Manifest.Members = slices.Clone(b.Manifest.Members)
	return clone
}

// File returns a member, which it adds in its place if need be.
func (b *Bundle) File(path string) *File {
	i, found := slices.BinarySearchFunc(b.Files, path, func(f File, path string) int { return wire.ComparePaths(f.Path, path) })
	if !found {
		b.Files = slices.Insert(b.Files, i, File{Path: path})
	}
	return &b.Files[i]
}

// Remove drops a member.
func (b *Bundle) Remove(path string) {
	b.Files = slices.DeleteFunc(b.Files, func(f File) bool { return f.Path == path })
}

// Sign signs any payload with the key listed as kid.
func (b *Bundle) Sign(kid wire.ID, kind wire.Kind, payload []byte) string {
	return must(wire.Signer{Kid: kid, Key: b.keys[kid]}.SignPayload(kind, payload))
}

var tokens = regexp.MustCompile(`eyJ[\w-]+\.[\w-]+\.[\w-]+`)

// Tokens returns the signed records of a member, in order.
func (b *Bundle) Tokens(path string) []string {
	return tokens.FindAllString(string(b.File(path).Data), -1)
}

// Edit rewrites the first match of pattern in a member or in its signed payloads.
// Every later mention of a digest that changed follows, and all is signed again.
func (b *Bundle) Edit(path, pattern, replacement string) {
	expression, edited := regexp.MustCompile(pattern), false
	var renamed []string
	rewrite := func(file string, old []byte) []byte {
		text := strings.NewReplacer(renamed...).Replace(string(old))
		if match := expression.FindStringSubmatchIndex(text); file == path && !edited && match != nil {
			text, edited = text[:match[0]]+string(expression.ExpandString(nil, replacement, text, match))+text[match[1]:], true
		}
		if text != string(old) {
			renamed = append(renamed, wire.DigestOf(old).String(), wire.DigestOf([]byte(text)).String())
		}
		return []byte(text)
	}
	// The offer names an asset, which is the one reference that points ahead.
	order := slices.Clone(b.Files)
	slices.SortStableFunc(order, func(x, y File) int { return rank(x.Path) - rank(y.Path) })
	for _, f := range order {
		if !tokens.Match(f.Data) {
			b.File(f.Path).Data = rewrite(f.Path, f.Data)
			continue
		}
		b.File(f.Path).Data = tokens.ReplaceAllFunc(f.Data, func(token []byte) []byte {
			record := must(wire.ParseEnvelope(string(token)))
			if payload := rewrite(f.Path, record.Payload); !bytes.Equal(payload, record.Payload) {
				return []byte(b.Sign(record.Kid, record.Kind, payload))
			}
			return token
		})
	}
	b.Manifest = *must(wire.Decode[wire.Manifest](rewrite(wire.ManifestPath, wire.Encode(b.Manifest))))
	if !edited {
		panic(fmt.Sprintf("forge: %s has no %s", path, pattern))
	}
	b.Relist()
}

func rank(path string) int {
	return map[wire.Section]int{wire.AuthoritySection: -2, wire.Assets: -1}[wire.PlaceOf(path).Section]
}

// Relist makes the manifest list the files as they now are.
func (b *Bundle) Relist() {
	b.Manifest.Members = nil
	for _, f := range b.Files {
		b.Manifest.Members = append(b.Manifest.Members, wire.List(f.Path, f.Data))
	}
}

// All returns every file, after a newly signed manifest.
func (b *Bundle) All() []File {
	return append([]File{{wire.ManifestPath, []byte(b.Sign("service-1", wire.KindManifest, wire.Encode(b.Manifest)))}}, b.Files...)
}

// Pack makes a bundle file's bytes of any files.
func Pack(files []File) []byte {
	var packed bytes.Buffer
	packer := must(container.NewWriter(&packed))
	for _, f := range files {
		must(0, packer.Add(f.Path, f.Data))
	}
	must(0, packer.Close())
	return packed.Bytes()
}
