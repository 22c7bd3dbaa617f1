// Package objects is what an archive needs of an S3 bucket: to list objects, to
// read the first version of each, and to create one that does not exist. It
// streams large ones, and cannot delete. Its errors are ready to show, and
// hold no secret.
package objects

import (
	"bytes"
	"cmp"
	"context"
	"crypto/md5"
	"encoding/base64"
	"fmt"
	"net/http"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	s3types "github.com/aws/aws-sdk-go-v2/service/s3/types"

	"github.com/odexaevidence/odexa-evidence/archive/types"
)

// Bucket is the objects under one prefix. It is safe for concurrent use.
type Bucket struct {
	address
	server      string
	client      *s3.Client
	http        *http.Client
	credentials *credentials
	versioned   bool
}

// Open takes s3://BUCKET/PREFIX, and the rest from the AWS_* variables and files.
func Open(ctx context.Context, name string) (*Bucket, error) {
	b, err := configure(ctx, name)
	if err != nil {
		return nil, err
	}
	err = b.askVersioning(ctx)
	// Amazon names a bucket's region when it refuses a request, whatever the credentials may do.
	if options, region := b.client.Options(), replyOf(err).region; region != "" && region != options.Region {
		options.Region = region
		if err := b.connect(ctx, options); err != nil {
			return nil, err
		}
		err = b.askVersioning(ctx)
	}
	return b, b.explain(ctx, err, "s3:GetBucketVersioning", "")
}

// askVersioning finds out whether the bucket keeps versions.
func (b *Bucket) askVersioning(ctx context.Context) error {
	expect := b.expectXML("a bucket's versioning state", "VersioningConfiguration")
	versioning, err := b.client.GetBucketVersioning(ctx, &s3.GetBucketVersioningInput{Bucket: &b.bucket}, expect)
	switch reply := replyOf(err); {
	case err == nil:
		b.versioned = versioning.Status != "" // a suspended one keeps its old versions
	case reply.status == http.StatusNotImplemented:
		return nil
	case reply.code == "AccessDenied":
		// A token for objects only, such as R2's, may not ask. Whether the server lists versions tells enough.
		_, listErr := b.versionsPage(ctx, s3.ListObjectVersionsInput{Prefix: &b.prefix, MaxKeys: new(int32(1))})
		if listErr == nil || replyOf(listErr).status == http.StatusNotImplemented {
			b.versioned = listErr == nil
			return nil
		}
	}
	return err
}

// Name is s3://BUCKET/PREFIX.
func (b *Bucket) Name() string { return b.address.String() }

// URL is what to call an object in a message.
func (b *Bucket) URL(key string) string { return strings.TrimSuffix(b.Name()+"/"+key, "/") }

// Server tells apart buckets of the same name.
func (b *Bucket) Server() string { return b.server }

// Close ends the connections.
func (b *Bucket) Close() { b.http.CloseIdleConnections() }

// Lock asks for the bucket's default retention. The zero value is none.
func (b *Bucket) Lock(ctx context.Context) (types.Lock, error) {
	if !b.versioned {
		return types.Lock{}, nil
	}
	input := &s3.GetObjectLockConfigurationInput{Bucket: &b.bucket}
	expect := b.expectXML("a bucket's lock configuration", "ObjectLockConfiguration")
	output, err := b.client.GetObjectLockConfiguration(ctx, input, expect)
	if status := replyOf(err).status; status == http.StatusNotFound || status == http.StatusNotImplemented {
		return types.Lock{}, nil
	}
	if err != nil {
		return types.Lock{}, b.explain(ctx, err, "s3:GetBucketObjectLockConfiguration", "")
	}
	lock := output.ObjectLockConfiguration
	if lock.ObjectLockEnabled != s3types.ObjectLockEnabledEnabled || lock.Rule == nil {
		return types.Lock{}, nil
	}
	retention := cmp.Or(lock.Rule.DefaultRetention, &s3types.DefaultRetention{})
	days, years := int(aws.ToInt32(retention.Days)), int(aws.ToInt32(retention.Years))
	if days == 0 && years == 0 {
		return types.Lock{}, nil
	}
	return types.Lock{Mode: strings.ToLower(string(retention.Mode)), Days: days, Years: years}, nil
}

// IsOverwritten reports whether a later version of an object has other bytes. It reads those that differ only in
// their ETag, since with a KMS key or after a multipart copy the same bytes get another.
func (b *Bucket) IsOverwritten(ctx context.Context, object Object) (bool, error) {
	for later := object.next; later != nil; later = later.next {
		if later.Size != object.Size {
			return true, nil
		}
		if later.ETag == object.ETag {
			continue
		}
		first, err := b.Read(ctx, object, 0, object.Size)
		if err != nil {
			return false, err
		}
		if same, err := b.holds(ctx, *later, first); !same {
			return err == nil, err
		}
	}
	return false, nil
}

const contentType = "application/octet-stream"

// putIfAbsent writes an object unless the key has one.
func (b *Bucket) putIfAbsent(
	ctx context.Context, key string, data []byte, options ...func(*s3.Options),
) (*s3.PutObjectOutput, error) {
	sum := md5.Sum(data) // which Object Lock demands
	return b.client.PutObject(ctx, &s3.PutObjectInput{
		Bucket:      &b.bucket,
		Key:         new(b.prefix + key),
		Body:        bytes.NewReader(data),
		ContentMD5:  new(base64.StdEncoding.EncodeToString(sum[:])),
		ContentType: new(contentType),
		IfNoneMatch: new("*"),
	}, options...)
}

// put is putIfAbsent, and also reports whether an attempt may have succeeded unseen. The error is the last
// attempt's own, so it cannot tell that.
func (b *Bucket) put(ctx context.Context, key string, data []byte) (_ *s3.PutObjectOutput, unclear bool, _ error) {
	sent := 0
	written, err := b.putIfAbsent(ctx, key, data, eachAttempt(func(request *http.Request) (*http.Response, error) {
		sent++
		return b.http.Do(request)
	}))
	wasRefused := replyOf(err).status/100 == 4
	return written, sent > 1 || sent == 1 && !wasRefused, err
}

func isTaken(err error) bool { return replyOf(err).status == http.StatusPreconditionFailed }

// Create writes an object unless the key has one, and reports whether the key's
// first version now has these bytes. So a write whose reply was lost counts.
func (b *Bucket) Create(ctx context.Context, key string, data []byte) (object Object, ours bool, err error) {
	written, unclear, failure := b.put(ctx, key, data)
	if failure == nil && !b.versioned {
		return Object{Key: key, Size: int64(len(data)), ETag: unquoteETag(written.ETag)}, true, nil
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
		ours = failure == nil && object.version == aws.ToString(written.VersionId)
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
