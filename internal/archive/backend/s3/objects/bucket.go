// Package objects is what an archive needs of an S3 bucket: to list objects, to
// read the first version of each, and to create one that does not exist. It
// cannot delete. Its errors are ready to show, and hold no secret.
package objects

import (
	"bytes"
	"context"
	"crypto/md5"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/odexaevidence/odexa-evidence/archive/types"

	"github.com/minio/minio-go/v7"
)

// Bucket is the objects under one prefix. It is safe for concurrent use.
type Bucket struct {
	address
	settings   *settings
	client     *minio.Core
	versioned  bool
	firstPause time.Duration
}

// Open takes s3://BUCKET/PREFIX, and the rest from the AWS_* variables and files.
func Open(ctx context.Context, name string) (*Bucket, error) {
	b, err := configure(name)
	if err != nil {
		return nil, err
	}
	if _, err := b.settings.credentials.GetWithContext(nil); err != nil {
		return nil, fmt.Errorf("cannot get keys for AWS_ROLE_ARN with AWS_WEB_IDENTITY_TOKEN_FILE: %s", b.quote(err.Error()))
	}
	return b, b.askVersioning(ctx)
}

func configure(name string) (*Bucket, error) {
	at, err := parseAddress(name)
	if err != nil {
		return nil, err
	}
	s, err := loadSettings()
	if err != nil {
		return nil, err
	}
	options := &minio.Options{Creds: s.credentials, Secure: s.endpoint.Scheme == "https", Transport: strictListings{s.transport}, Region: s.region, MaxRetries: 1}
	client, err := minio.NewCore(s.endpoint.Host, options)
	if err != nil {
		return nil, fmt.Errorf("cannot use the endpoint %s: %w", s.endpoint, err)
	}
	return &Bucket{address: at, settings: s, client: client, firstPause: firstPause}, nil
}

func (b *Bucket) askVersioning(ctx context.Context) error {
	err := b.retry(ctx, func(ctx context.Context) error {
		versioning, err := b.client.GetBucketVersioning(ctx, b.bucket)
		b.versioned = versioning.Status != "" // a suspended one keeps its old versions
		return err
	})
	if replyOf(err).StatusCode == http.StatusNotImplemented {
		return nil
	}
	return b.explain(ctx, err, "s3:GetBucketVersioning", "")
}

// Name is s3://BUCKET/PREFIX.
func (b *Bucket) Name() string { return b.address.String() }

// URL is what to call an object in a message.
func (b *Bucket) URL(key string) string { return strings.TrimSuffix(b.Name()+"/"+key, "/") }

// Server tells apart buckets of the same name.
func (b *Bucket) Server() string { return b.settings.endpoint.String() }

// Close ends the connections.
func (b *Bucket) Close() { b.settings.transport.CloseIdleConnections() }

// Lock asks for the bucket's default retention. The zero value is none.
func (b *Bucket) Lock(ctx context.Context) (lock types.Lock, err error) {
	if !b.versioned {
		return types.Lock{}, nil
	}
	err = b.retry(ctx, func(ctx context.Context) error {
		state, mode, period, unit, err := b.client.GetObjectLockConfig(ctx, b.bucket)
		if state != "Enabled" || period == nil || *period == 0 {
			return err
		}
		lock.Mode = strings.ToLower(mode.String())
		if *unit == minio.Years {
			lock.Years = int(*period)
		} else {
			lock.Days = int(*period)
		}
		return err
	})
	if status := replyOf(err).StatusCode; status == http.StatusNotFound || status == http.StatusNotImplemented {
		return types.Lock{}, nil
	}
	return lock, b.explain(ctx, err, "s3:GetBucketObjectLockConfiguration", "")
}

// Object is the first version that a key still has.
type Object struct {
	Key  string // without the archive's prefix
	Size int64
	ETag string
	// Hidden says that the key was deleted, and Overwritten that it has a later
	// version with other bytes. Only a versioned bucket shows either.
	Hidden, Overwritten bool
	// Erased says that nothing but a delete marker is left of it.
	Erased bool

	version string
}

// List returns, by key, the objects whose keys start with prefix.
func (b *Bucket) List(ctx context.Context, prefix string) (found map[string]Object, err error) {
	options := minio.ListObjectsOptions{Prefix: b.prefix + prefix, Recursive: true, WithVersions: b.versioned}
	err = b.retry(ctx, func(ctx context.Context) error {
		found = map[string]Object{}
		hidden := map[string]bool{}
		// A key's versions come newest first.
		for version := range b.client.ListObjectsIter(ctx, b.bucket, options) {
			if version.Err != nil {
				return version.Err
			}
			key := strings.TrimPrefix(version.Key, b.prefix)
			if version.IsDeleteMarker {
				hidden[key] = hidden[key] || version.IsLatest
				continue
			}
			later, hasLater := found[key]
			overwritten := later.Overwritten || hasLater && later.ETag != version.ETag
			found[key] = Object{Key: key, Size: version.Size, ETag: version.ETag, Hidden: hidden[key], Overwritten: overwritten, version: version.VersionID}
		}
		for key := range hidden {
			if _, hasVersion := found[key]; !hasVersion {
				found[key] = Object{Key: key, Erased: true}
			}
		}
		return ctx.Err() // at which the listing stops as if it were whole
	})
	if b.versioned {
		return found, b.explain(ctx, err, "s3:ListBucketVersions", "")
	}
	return found, b.explain(ctx, err, "s3:ListBucket", "")
}

// Find lists one key. Unlike a plain read, that sees past a deletion.
func (b *Bucket) Find(ctx context.Context, key string) (object Object, exists bool, err error) {
	found, err := b.List(ctx, key)
	object, exists = found[key]
	return object, exists, err
}

// Read returns some bytes, which must lie within the object's size.
func (b *Bucket) Read(ctx context.Context, object Object, offset, length int64) ([]byte, error) {
	if length == 0 {
		return nil, nil
	}
	options := minio.GetObjectOptions{VersionID: object.version}
	if length < object.Size {
		if err := options.SetRange(offset, offset+length-1); err != nil {
			return nil, err
		}
	}
	data := make([]byte, length)
	err := b.retry(ctx, func(ctx context.Context) error {
		body, info, _, err := b.client.GetObject(ctx, b.bucket, b.prefix+object.Key, options)
		if err != nil {
			return err
		}
		defer body.Close()
		// Other bytes than were asked for must not be taken for damage.
		if info.Size >= 0 && info.Size != length {
			return fmt.Errorf("%d bytes were sent where %d were asked for", info.Size, length)
		}
		_, err = io.ReadFull(body, data)
		return err
	})
	reply := replyOf(err)
	switch {
	case reply.Code == minio.NoSuchKey || reply.Code == minio.NoSuchVersion || reply.StatusCode == http.StatusRequestedRangeNotSatisfiable:
		// That is no verdict, which the next listing will give.
		return nil, fmt.Errorf("%s was listed, but cannot be read; it may just have been removed or replaced, so try again", b.URL(object.Key))
	case object.version != "":
		return data, b.explain(ctx, err, "s3:GetObjectVersion", object.Key)
	}
	return data, b.explain(ctx, err, "s3:GetObject", object.Key)
}

// putOnce sends one request to write an object unless the key has one. It reads data from body.
func (b *Bucket) putOnce(ctx context.Context, key string, data []byte, body io.Reader) (minio.UploadInfo, error) {
	// Object Lock demands the MD5. The SHA-256 is signed, so the body needs no chunks.
	md5Sum, sha256Sum := md5.Sum(data), sha256.Sum256(data)
	options := minio.PutObjectOptions{DisableContentSha256: true, ContentType: "application/octet-stream"}
	options.SetMatchETagExcept("*")
	// This one never turns to a multipart upload, which would drop the condition.
	return b.client.PutObject(ctx, b.bucket, b.prefix+key, body, int64(len(data)),
		base64.StdEncoding.EncodeToString(md5Sum[:]), hex.EncodeToString(sha256Sum[:]), options)
}

// put writes an object unless the key has one. The error is the last attempt's own,
// and unclear says that some attempt may have succeeded unseen.
func (b *Bucket) put(ctx context.Context, key string, data []byte) (info minio.UploadInfo, unclear bool, err error) {
	err = b.retry(ctx, func(ctx context.Context) (err error) {
		info, err = b.putOnce(ctx, key, data, bytes.NewReader(data))
		unclear = unclear || err != nil && isTransient(err)
		return err
	})
	return info, unclear, err
}

func isTaken(err error) bool { return replyOf(err).StatusCode == http.StatusPreconditionFailed }

// Create writes an object unless the key has one, and reports whether the key's
// first version now has these bytes. So a write whose reply was lost counts.
func (b *Bucket) Create(ctx context.Context, key string, data []byte) (object Object, ours bool, err error) {
	written, unclear, failure := b.put(ctx, key, data)
	if failure == nil && !b.versioned {
		return Object{Key: key, Size: int64(len(data)), ETag: written.ETag}, true, nil
	}
	if failure != nil && !isTaken(failure) && !unclear {
		return object, false, b.explain(ctx, failure, "s3:PutObject", key)
	}
	// Even a write that succeeded is not the first if the key had been deleted.
	object, exists, err := b.Find(ctx, key)
	if err == nil && !exists && failure != nil {
		err = b.explain(ctx, failure, "s3:PutObject", key)
	}
	if err == nil && exists {
		ours = failure == nil && object.version == written.VersionID
		if !ours {
			ours, err = b.holds(ctx, object, data)
		}
	}
	if err != nil && ctx.Err() == nil {
		err = fmt.Errorf("%w; the write may have succeeded, and repeating it is safe", err)
	}
	return object, ours, err
}

func (b *Bucket) holds(ctx context.Context, object Object, data []byte) (bool, error) {
	if object.Size != int64(len(data)) {
		return false, nil
	}
	stored, err := b.Read(ctx, object, 0, object.Size)
	return err == nil && bytes.Equal(stored, data), err
}
