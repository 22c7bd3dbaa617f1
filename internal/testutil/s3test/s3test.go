// Package s3test gives tests buckets on loopback: in gofakes3, or in the server
// that scripts/with-minio has started. Every request goes through a proxy, where a
// test can watch or spoil it.
package s3test

import (
	"bytes"
	"context"
	"crypto/rand"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/johannesboyne/gofakes3"
	"github.com/johannesboyne/gofakes3/backend/s3mem"
	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
)

// ServerVariable holds http://KEY:SECRET@HOST:PORT of a scratch MinIO.
const ServerVariable = "ODEXA_TEST_S3"

// HasMinIO reports whether the buckets are in a real server.
func HasMinIO() bool { return os.Getenv(ServerVariable) != "" }

// Interceptor stands between the product and the server.
type Interceptor func(w http.ResponseWriter, r *http.Request, server http.Handler)

type proxy struct {
	server  http.Handler
	buckets sync.Map // name → *Bucket
	// direct passes by the interceptors and the counts.
	direct *minio.Client
	env    []string
}

var shared = sync.OnceValue(func() *proxy {
	p := new(proxy)
	server := &url.URL{User: url.UserPassword("test", "not-a-real-secret")}
	if HasMinIO() {
		server = must(url.Parse(os.Getenv(ServerVariable)))
		forward := httputil.NewSingleHostReverseProxy(server)
		forward.ErrorLog = log.New(io.Discard, "", 0)
		p.server = forward
	} else {
		p.server = withoutLocks(gofakes3.New(s3mem.New()).Server())
		server.Host = httptest.NewServer(p.server).Listener.Addr().String()
	}
	secret, _ := server.User.Password()
	p.direct = must(minio.New(server.Host, &minio.Options{Creds: credentials.NewStaticV4(server.User.Username(), secret, ""), Region: "us-east-1"}))
	// These outrank whatever else the user has set, so no test can reach a real bucket.
	p.env = []string{
		"AWS_ENDPOINT_URL_S3=" + httptest.NewServer(p).URL, "AWS_REGION=us-east-1", "AWS_CONFIG_FILE=" + os.DevNull, "AWS_CA_BUNDLE=",
		"AWS_ACCESS_KEY_ID=" + server.User.Username(), "AWS_SECRET_ACCESS_KEY=" + secret, "AWS_SESSION_TOKEN=",
	}
	return p
})

// withoutLocks answers a question that gofakes3 takes for a listing.
func withoutLocks(server http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Query().Has("object-lock") {
			Refuse(w, http.StatusNotFound, "ObjectLockConfigurationNotFoundError", "")
			return
		}
		server.ServeHTTP(w, r)
	})
}

func (p *proxy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	name, _, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, "/"), "/")
	known, ok := p.buckets.Load(name)
	if !ok {
		p.server.ServeHTTP(w, r)
		return
	}
	b := known.(*Bucket)
	b.Requests.Add(1)
	b.Uploaded.Add(max(r.ContentLength, 0))
	w = counting{w, &b.Downloaded}
	if intercept := b.interceptor.Load(); intercept != nil && *intercept != nil {
		(*intercept)(w, r, p.server)
		return
	}
	p.server.ServeHTTP(w, r)
}

type counting struct {
	http.ResponseWriter
	bytes *atomic.Int64
}

func (c counting) Write(data []byte) (int, error) {
	c.bytes.Add(int64(len(data)))
	return c.ResponseWriter.Write(data)
}

func (c counting) Unwrap() http.ResponseWriter { return c.ResponseWriter }

// Env returns the variables, as NAME=VALUE, that lead a process to the buckets.
func Env() []string { return shared().env }

// SetEnv leads this process to them.
var SetEnv = sync.OnceFunc(func() {
	for _, pair := range Env() {
		name, value, _ := strings.Cut(pair, "=")
		check(os.Setenv(name, value))
	}
})

// Kind is what a bucket does with an object that is overwritten or deleted.
type Kind int

const (
	Plain     Kind = iota // forgets it
	Versioned             // keeps it
	Locked                // keeps it under a compliance lock; MinIO only
)

// Bucket holds an archive under one prefix. Its methods take keys below that, act
// as another client would, and panic if they fail.
type Bucket struct {
	name        string
	interceptor atomic.Pointer[Interceptor]
	// These count what went through the proxy.
	Requests, Uploaded, Downloaded atomic.Int64
}

const prefix = "nightly/evidence/"

// New makes an empty bucket.
func New(kind Kind) *Bucket {
	p, ctx := shared(), context.Background()
	b := &Bucket{name: "test-" + strings.ToLower(rand.Text())}
	check(p.direct.MakeBucket(ctx, b.name, minio.MakeBucketOptions{ObjectLocking: kind == Locked}))
	switch kind {
	case Versioned:
		check(p.direct.EnableVersioning(ctx, b.name))
	case Locked:
		check(p.direct.SetObjectLockConfig(ctx, b.name, new(minio.Compliance), new(uint(1)), new(minio.Days)))
	}
	p.buckets.Store(b.name, b)
	return b
}

// NeedMinIO skips a test of what gofakes3 lacks.
func NeedMinIO(t testing.TB) {
	if !HasMinIO() {
		t.Skip("needs MinIO: run it under scripts/with-minio")
	}
}

// Named returns the bucket that has a URL, or nil.
func Named(url string) *Bucket {
	rest, isURL := strings.CutPrefix(url, "s3://")
	if !isURL {
		return nil
	}
	name, _, _ := strings.Cut(rest, "/")
	known, _ := shared().buckets.Load(name)
	b, _ := known.(*Bucket)
	return b
}

// Name is the bucket's own.
func (b *Bucket) Name() string { return b.name }

// URL is the archive's name.
func (b *Bucket) URL() string { return "s3://" + b.name + "/" + strings.TrimSuffix(prefix, "/") }

// EnvUnder is [Env] with keys that may do only what a policy allows. It needs MinIO.
func EnvUnder(policy string) []string {
	own := must(shared().direct.GetCreds())
	options := credentials.STSAssumeRoleOptions{AccessKey: own.AccessKeyID, SecretKey: own.SecretAccessKey, Policy: policy}
	keys := must(must(credentials.NewSTSAssumeRole(shared().direct.EndpointURL().String(), options)).GetWithContext(nil))
	return slices.Concat(Env(), []string{
		"AWS_ACCESS_KEY_ID=" + keys.AccessKeyID, "AWS_SECRET_ACCESS_KEY=" + keys.SecretAccessKey, "AWS_SESSION_TOKEN=" + keys.SessionToken,
	})
}

// Intercept takes nil to stop.
func (b *Bucket) Intercept(intercept Interceptor) { b.interceptor.Store(&intercept) }

// Keys lists, in order, those that start with some text.
func (b *Bucket) Keys(start string) (keys []string) {
	for object := range shared().direct.ListObjectsIter(context.Background(), b.name, minio.ListObjectsOptions{Prefix: prefix + start, Recursive: true}) {
		check(object.Err)
		keys = append(keys, strings.TrimPrefix(object.Key, prefix))
	}
	return keys
}

func (b *Bucket) Get(key string) []byte {
	object := must(shared().direct.GetObject(context.Background(), b.name, prefix+key, minio.GetObjectOptions{}))
	defer object.Close()
	return must(io.ReadAll(object))
}

func (b *Bucket) Put(key string, data []byte) {
	options := minio.PutObjectOptions{DisableMultipart: true, DisableContentSha256: true, SendContentMd5: true}
	must(shared().direct.PutObject(context.Background(), b.name, prefix+key, bytes.NewReader(data), int64(len(data)), options))
}

func (b *Bucket) Delete(key string) {
	check(shared().direct.RemoveObject(context.Background(), b.name, prefix+key, minio.RemoveObjectOptions{}))
}

// Expire removes a key's versions and leaves its delete markers, as a lifecycle rule does.
func (b *Bucket) Expire(key string) {
	direct, ctx := shared().direct, context.Background()
	for object := range direct.ListObjectsIter(ctx, b.name, minio.ListObjectsOptions{Prefix: prefix + key, WithVersions: true}) {
		check(object.Err)
		if !object.IsDeleteMarker {
			check(direct.RemoveObject(ctx, b.name, object.Key, minio.RemoveObjectOptions{VersionID: object.VersionID}))
		}
	}
}

// Clone copies the objects into a new plain bucket.
func (b *Bucket) Clone() *Bucket {
	clone := New(Plain)
	for _, key := range b.Keys("") {
		clone.Put(key, b.Get(key))
	}
	return clone
}

// Refuse answers as S3 does when it refuses a request.
func Refuse(w http.ResponseWriter, status int, code, message string) {
	w.WriteHeader(status)
	io.WriteString(w, "<Error><Code>"+code+"</Code><Message>"+message+"</Message></Error>")
}

// DropReply has the server act on a request, and then cuts the connection.
func DropReply(r *http.Request, server http.Handler) {
	server.ServeHTTP(httptest.NewRecorder(), r)
	panic(http.ErrAbortHandler)
}

// WritesEntry reports whether a request is for the next number of the log.
func WritesEntry(r *http.Request) bool {
	return r.Method == http.MethodPut && strings.Contains(r.URL.Path, "/log/")
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}
