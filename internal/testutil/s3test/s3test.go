// Package s3test gives tests buckets on loopback: in gofakes3, or in the server
// that scripts/with-minio has started. Every request goes through a proxy, where a
// test can watch or spoil it.
package s3test

import (
	"bytes"
	"context"
	"crypto/md5"
	"crypto/rand"
	"encoding/base64"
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

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"github.com/aws/aws-sdk-go-v2/service/sts"
	"github.com/johannesboyne/gofakes3"
	"github.com/johannesboyne/gofakes3/backend/s3mem"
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
	direct *s3.Client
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
	p.direct = s3.New(s3.Options{
		BaseEndpoint: new("http://" + server.Host), UsePathStyle: true, Region: "us-east-1",
		Credentials: credentials.NewStaticCredentialsProvider(server.User.Username(), secret, ""),
	})
	// These outrank whatever else the user has set, so no test can reach a real bucket.
	p.env = []string{
		"AWS_ENDPOINT_URL_S3=" + httptest.NewServer(p).URL, "AWS_REGION=us-east-1",
		"AWS_CONFIG_FILE=" + os.DevNull, "AWS_CA_BUNDLE=",
		"AWS_ACCESS_KEY_ID=" + server.User.Username(), "AWS_SECRET_ACCESS_KEY=" + secret, "AWS_SESSION_TOKEN=",
		"AWS_SHARED_CREDENTIALS_FILE=" + os.DevNull, "AWS_PROFILE=", "AWS_DEFAULT_PROFILE=",
		"AWS_IGNORE_CONFIGURED_ENDPOINT_URLS=", "AWS_USE_FIPS_ENDPOINT=", "AWS_USE_DUALSTACK_ENDPOINT=",
		"AWS_MAX_ATTEMPTS=", "AWS_EC2_METADATA_DISABLED=true",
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
	must(p.direct.CreateBucket(ctx, &s3.CreateBucketInput{Bucket: &b.name, ObjectLockEnabledForBucket: new(kind == Locked)}))
	switch kind {
	case Versioned:
		enabled := &types.VersioningConfiguration{Status: types.BucketVersioningStatusEnabled}
		must(p.direct.PutBucketVersioning(ctx, &s3.PutBucketVersioningInput{Bucket: &b.name, VersioningConfiguration: enabled}))
	case Locked:
		retention := &types.DefaultRetention{Mode: types.ObjectLockRetentionModeCompliance, Days: new(int32(1))}
		must(p.direct.PutObjectLockConfiguration(ctx, &s3.PutObjectLockConfigurationInput{
			Bucket: &b.name,
			ObjectLockConfiguration: &types.ObjectLockConfiguration{
				ObjectLockEnabled: types.ObjectLockEnabledEnabled, Rule: &types.ObjectLockRule{DefaultRetention: retention},
			},
		}))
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
	own := shared().direct.Options()
	client := sts.New(sts.Options{BaseEndpoint: own.BaseEndpoint, Region: own.Region, Credentials: own.Credentials})
	input := &sts.AssumeRoleInput{RoleArn: new("arn:minio:iam:::role/test"), RoleSessionName: new("test"), Policy: &policy}
	keys := must(client.AssumeRole(context.Background(), input)).Credentials
	return slices.Concat(Env(), []string{
		"AWS_ACCESS_KEY_ID=" + *keys.AccessKeyId,
		"AWS_SECRET_ACCESS_KEY=" + *keys.SecretAccessKey,
		"AWS_SESSION_TOKEN=" + *keys.SessionToken,
	})
}

// Intercept takes nil to stop.
func (b *Bucket) Intercept(intercept Interceptor) { b.interceptor.Store(&intercept) }

// Keys lists, in order, those that start with some text.
func (b *Bucket) Keys(start string) (keys []string) {
	input := &s3.ListObjectsV2Input{Bucket: &b.name, Prefix: new(prefix + start)}
	pages := s3.NewListObjectsV2Paginator(shared().direct, input)
	for pages.HasMorePages() {
		for _, object := range must(pages.NextPage(context.Background())).Contents {
			keys = append(keys, strings.TrimPrefix(aws.ToString(object.Key), prefix))
		}
	}
	return keys
}

func (b *Bucket) Get(key string) []byte {
	input := &s3.GetObjectInput{Bucket: &b.name, Key: new(prefix + key)}
	object := must(shared().direct.GetObject(context.Background(), input))
	defer object.Body.Close()
	return must(io.ReadAll(object.Body))
}

func (b *Bucket) Put(key string, data []byte) {
	sum := md5.Sum(data) // which Object Lock demands
	must(shared().direct.PutObject(context.Background(), &s3.PutObjectInput{
		Bucket: &b.name, Key: new(prefix + key), Body: bytes.NewReader(data),
		ContentMD5: new(base64.StdEncoding.EncodeToString(sum[:])),
	}))
}

func (b *Bucket) Delete(key string) {
	must(shared().direct.DeleteObject(context.Background(), &s3.DeleteObjectInput{Bucket: &b.name, Key: new(prefix + key)}))
}

// Expire removes a key's versions and leaves its delete markers, as a lifecycle rule does.
func (b *Bucket) Expire(key string) {
	direct, ctx := shared().direct, context.Background()
	listing := must(direct.ListObjectVersions(ctx, &s3.ListObjectVersionsInput{Bucket: &b.name, Prefix: new(prefix + key)}))
	for _, version := range listing.Versions {
		must(direct.DeleteObject(ctx, &s3.DeleteObjectInput{Bucket: &b.name, Key: version.Key, VersionId: version.VersionId}))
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
