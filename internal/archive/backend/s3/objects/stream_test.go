package objects

import (
	"bytes"
	"io"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/odexaevidence/odexa-evidence/internal/testutil/s3test"
)

// The sizes of an object that is sent in one request, and of one that is sent in parts.
var uploadSizes = map[string]int{"whole": 1000, "in parts": smallestPart + 1000}

func noise(size int) []byte {
	data := make([]byte, size)
	rand.NewChaCha8([32]byte{}).Read(data)
	return data
}

func setEnv(t *testing.T, env []string) {
	for _, pair := range env {
		name, value, _ := strings.Cut(pair, "=")
		t.Setenv(name, value)
	}
}

// newBucket returns an empty bucket as the test sees it, and as the product does.
func newBucket(t *testing.T, kind s3test.Kind) (*s3test.Bucket, *Bucket) {
	setEnv(t, s3test.Env())
	stored := s3test.New(kind)
	return stored, mustOpen(t, stored.URL())
}

func mustOpen(t *testing.T, name string) *Bucket {
	b, err := Open(t.Context(), name)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(b.Close)
	return b
}

func uploadBytes(t *testing.T, b *Bucket, data []byte) error {
	return b.Upload(t.Context(), "key", bytes.NewReader(data), int64(len(data)))
}

// endsUpload reports whether a request is the one that makes an object appear.
func endsUpload(r *http.Request) bool {
	inParts := r.URL.Query().Has("uploadId")
	return r.Method == http.MethodPut && !inParts || r.Method == http.MethodPost && inParts
}

func TestAnUploadIsMadeOnceAndNeverReplaced(t *testing.T) {
	for _, size := range []int{0, uploadSizes["whole"], uploadSizes["in parts"]} {
		stored, b := newBucket(t, s3test.Versioned)
		data := noise(size)
		if err := uploadBytes(t, b, data); err != nil {
			t.Fatal(err)
		}
		// gofakes3 lists another ETag than it gave, and so has the object read back.
		if s3test.HasMinIO() && stored.Downloaded.Load() > 10_000 {
			t.Errorf("%d bytes: it downloaded %d", size, stored.Downloaded.Load())
		}
		sent := stored.Uploaded.Load()
		if err := uploadBytes(t, b, data); err != nil {
			t.Error(err)
		}
		wantError(t, uploadBytes(t, b, noise(size+1)), "other bytes")
		if size > 0 {
			wantError(t, uploadBytes(t, b, append(noise(size-1), ^data[size-1])), "other bytes")
		}
		if stored.Uploaded.Load() != sent || !bytes.Equal(stored.Get("key"), data) {
			t.Errorf("%d bytes: it wrote again, or wrote other bytes", size)
		}
	}
}

func TestAnUploadOutlastsALostReplyAndAServerWithoutConditions(t *testing.T) {
	for name, size := range uploadSizes {
		stored, b := newBucket(t, s3test.Plain)
		var dropped atomic.Bool
		stored.Intercept(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
			switch {
			case r.Header.Get("If-None-Match") != "":
				io.Copy(io.Discard, r.Body)
				s3test.Refuse(w, http.StatusNotImplemented, "NotImplemented", "")
			case endsUpload(r) && !dropped.Swap(true):
				s3test.DropReply(r, server)
			default:
				server.ServeHTTP(w, r)
			}
		})
		if err := uploadBytes(t, b, noise(size)); err != nil || !bytes.Equal(stored.Get("key"), noise(size)) {
			t.Errorf("%s: got %v, or other bytes", name, err)
		}
	}
}

func TestAnUploadThatFailsLeavesNothing(t *testing.T) {
	stored, b := newBucket(t, s3test.Plain)
	var aborted atomic.Bool
	stored.Intercept(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if r.URL.Query().Get("partNumber") == "2" {
			s3test.Refuse(w, http.StatusForbidden, "AccessDenied", "")
			return
		}
		aborted.CompareAndSwap(false, r.Method == http.MethodDelete)
		server.ServeHTTP(w, r)
	})
	wantError(t, uploadBytes(t, b, noise(uploadSizes["in parts"])), "permission s3:PutObject")
	wantError(t, b.Upload(t.Context(), "key", strings.NewReader("short"), 6), "cannot read the 6 bytes")
	if keys := stored.Keys(""); len(keys) > 0 || !aborted.Load() {
		t.Errorf("it left %q, or its parts", keys)
	}
}

func TestAnUploadNeedsFewPermissionsAndYieldsToARival(t *testing.T) {
	s3test.NeedMinIO(t)
	const policy = `{"Version": "2012-10-17", "Statement": [{"Effect": "Allow", "Resource": "arn:aws:s3:::*",
		"Action": ["s3:PutObject", "s3:GetObject", "s3:GetObjectVersion", "s3:ListBucket", "s3:ListBucketVersions"]}]}`
	for name, size := range uploadSizes {
		stored := s3test.New(s3test.Locked)
		setEnv(t, s3test.EnvUnder(policy))
		b := mustOpen(t, stored.URL())
		if err := b.Upload(t.Context(), "alone", bytes.NewReader(noise(size)), int64(size)); err != nil {
			t.Errorf("%s: %v", name, err)
		}
		stored.Intercept(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
			if endsUpload(r) {
				stored.Put("key", []byte("a rival's"))
			}
			server.ServeHTTP(w, r)
		})
		wantError(t, uploadBytes(t, b, noise(size)), "other bytes")
		if string(stored.Get("key")) != "a rival's" {
			t.Errorf("%s: the rival's object was overwritten", name)
		}
	}
}

func TestAHugeObjectHasNoMorePartsThanS3Takes(t *testing.T) {
	const size = 200<<30 + 1
	if parts := (size + partSize(size) - 1) / partSize(size); parts > 10_000 {
		t.Errorf("it has %d", parts)
	}
}

func TestAStreamDownloadsLittleMoreThanIsRead(t *testing.T) {
	stored, b := newBucket(t, s3test.Plain)
	data := noise(3*largestRange + 1)
	stored.Put("key", data)
	object, _, err := b.Find(t.Context(), "key")
	if err != nil {
		t.Fatal(err)
	}
	const start = 300 << 10
	var got bytes.Buffer
	reader := b.NewReader(t.Context(), object)
	if _, err := io.CopyN(&got, reader, start); err != nil || stored.Downloaded.Load() > 2*start {
		t.Errorf("got %v, after downloading %d bytes", err, stored.Downloaded.Load())
	}
	if _, err := io.Copy(&got, reader); err != nil || !bytes.Equal(got.Bytes(), data) || stored.Requests.Load() > 15 {
		t.Errorf("got %v and %d bytes in %d requests", err, got.Len(), stored.Requests.Load())
	}
}

func TestAStreamDoesNotGoOnInAnotherObject(t *testing.T) {
	s3test.NeedMinIO(t)
	stored, b := newBucket(t, s3test.Plain)
	stored.Put("key", noise(2*smallestRange))
	object, _, _ := b.Find(t.Context(), "key")
	reader := b.NewReader(t.Context(), object)
	if _, err := reader.Read(make([]byte, 1)); err != nil {
		t.Fatal(err)
	}
	stored.Put("key", make([]byte, 2*smallestRange))
	_, err := io.ReadAll(reader)
	wantError(t, err, "removed or replaced")
}

func TestANameIsAFolderOrOneFile(t *testing.T) {
	for _, kind := range []s3test.Kind{s3test.Plain, s3test.Versioned} {
		stored, _ := newBucket(t, kind)
		for _, key := range []string{"in/b", "in/a", "in/a2", "in/deep/er/c", "in/deleted", "inbox/d"} {
			stored.Put(key, []byte(key))
		}
		stored.Put("in/folder/", nil)
		stored.Delete("in/deleted")
		for name, want := range map[string]string{
			"in": "in/a in/a2 in/b in/deep/er/c", "in/deep/": "in/deep/er/c", "in/a": "in/a",
			"in/a/": "", "in/deleted": "", "i": "",
		} {
			b, found, err := OpenFiles(t.Context(), stored.URL()+"/"+name)
			if err != nil {
				t.Fatal(err)
			}
			var got []string
			for _, object := range found {
				data, err := io.ReadAll(b.NewReader(t.Context(), object))
				if err != nil || b.URL(object.Key) != stored.URL()+"/"+string(data) {
					t.Errorf("%s has %q, %v", b.URL(object.Key), data, err)
				}
				got = append(got, string(data))
			}
			if b.Close(); strings.Join(got, " ") != want {
				t.Errorf("%s gives %q", name, got)
			}
		}
	}
}
