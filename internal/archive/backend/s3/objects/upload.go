package objects

import (
	"bytes"
	"cmp"
	"context"
	"crypto/md5"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"hash"
	"io"
	"net/http"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/s3"
	s3types "github.com/aws/aws-sdk-go-v2/service/s3/types"
	"golang.org/x/sync/errgroup"
)

// An object that is larger than one part is sent in parts. The SDK's uploaders are not used, since one is
// deprecated, the other is not yet stable, and Object Lock needs an MD5 of each part here.
const (
	smallestPart  = 8 << 20
	mostParts     = 10_000 // S3's limit
	partsTogether = 4
)

// Upload streams content to an object, which appears whole or not at all. If the key has an object already,
// Upload writes nothing: it reads that back, and fails unless it has the same bytes.
//
// It does not rely on conditional writes. But without them, of two uploads to one key at once, the later may
// overwrite the earlier.
func (b *Bucket) Upload(ctx context.Context, key string, content io.ReaderAt, size int64) error {
	_, err := b.UploadObject(ctx, key, content, size)
	return err
}

// UploadObject is [Bucket.Upload], and returns the object that was seen to have the content.
func (b *Bucket) UploadObject(ctx context.Context, key string, content io.ReaderAt, size int64) (Object, error) {
	u := upload{bucket: b, key: key, content: content, size: size}
	if object, done, err := u.find(ctx, ""); done || err != nil {
		return object, err
	}
	send := u.sendWhole
	if size > smallestPart {
		send = u.sendParts
	}
	etag, failure := send(ctx)
	// A write that failed may have landed unseen, and one that succeeded may not be the key's first.
	object, done, err := u.find(ctx, etag)
	if !done && err == nil {
		err = cmp.Or(failure, fmt.Errorf("%s was written, but is not listed; try again", b.URL(key)))
	}
	return object, err
}

// upload is some content on its way to a key.
type upload struct {
	bucket  *Bucket
	key     string
	content io.ReaderAt
	size    int64
}

// find reports whether the key has the content, and fails if it has other bytes. It does not read back an
// object with the ETag that this upload was given.
func (u upload) find(ctx context.Context, etag string) (object Object, done bool, err error) {
	object, exists, err := u.bucket.Find(ctx, u.key)
	if err != nil || !exists || object.Erased {
		return object, false, err
	}
	same := object.Size == u.size
	if same && (etag == "" || object.ETag != etag) {
		if same, err = u.isSame(ctx, object); err != nil {
			return object, false, err
		}
	}
	if !same {
		const message = "%s is there already with other bytes, and is not replaced"
		return object, false, fmt.Errorf(message, u.bucket.URL(u.key))
	}
	return object, !object.Hidden, nil
}

func (u upload) isSame(ctx context.Context, object Object) (bool, error) {
	ours, err := u.sum(sha256.New(), 0, u.size)
	if err != nil {
		return false, err
	}
	theirs := sha256.New()
	_, err = io.Copy(theirs, u.bucket.NewReader(ctx, object))
	return bytes.Equal(ours, theirs.Sum(nil)), err
}

// sum hashes some of the content.
func (u upload) sum(h hash.Hash, offset, length int64) ([]byte, error) {
	if _, err := io.CopyN(h, io.NewSectionReader(u.content, offset, length), length); err != nil {
		return nil, fmt.Errorf("cannot read the %d bytes for %s: %w", u.size, u.bucket.URL(u.key), err)
	}
	return h.Sum(nil), nil
}

// contentMD5 returns the header that Object Lock demands of a write.
func (u upload) contentMD5(offset, length int64) (*string, error) {
	sum, err := u.sum(md5.New(), offset, length)
	return new(base64.StdEncoding.EncodeToString(sum)), err
}

func (u upload) fullKey() *string { return new(u.bucket.prefix + u.key) }

func (u upload) explain(ctx context.Context, err error) error {
	return u.bucket.explain(ctx, err, "s3:PutObject", u.key)
}

// ifAbsent makes a write on the condition that the key is free, or without it if the server knows no such thing.
func ifAbsent[T any](write func(ifNoneMatch *string) (T, error)) (T, error) {
	output, err := write(new("*"))
	if replyOf(err).status == http.StatusNotImplemented {
		return write(nil)
	}
	return output, err
}

func (u upload) sendWhole(ctx context.Context) (etag string, err error) {
	sum, err := u.contentMD5(0, u.size)
	if err != nil {
		return "", err
	}
	written, err := ifAbsent(func(ifNoneMatch *string) (*s3.PutObjectOutput, error) {
		return u.bucket.client.PutObject(ctx, &s3.PutObjectInput{
			Bucket: &u.bucket.bucket, Key: u.fullKey(), Body: io.NewSectionReader(u.content, 0, u.size),
			ContentMD5: sum, ContentType: new(contentType), IfNoneMatch: ifNoneMatch,
		})
	})
	if err != nil {
		return "", u.explain(ctx, err)
	}
	return unquoteETag(written.ETag), nil
}

func (u upload) sendParts(ctx context.Context) (etag string, err error) {
	b := u.bucket
	input := &s3.CreateMultipartUploadInput{Bucket: &b.bucket, Key: u.fullKey(), ContentType: new(contentType)}
	begun, err := b.client.CreateMultipartUpload(ctx, input, b.expectXML("an upload's id", "InitiateMultipartUploadResult"))
	if err != nil {
		return "", u.explain(ctx, err)
	}
	defer func() {
		if err != nil {
			u.abort(ctx, begun.UploadId)
		}
	}()
	partBytes := partSize(u.size)
	parts := make([]s3types.CompletedPart, (u.size+partBytes-1)/partBytes)
	group, sending := errgroup.WithContext(ctx)
	group.SetLimit(partsTogether)
	for i := range parts {
		group.Go(func() (err error) {
			offset := int64(i) * partBytes
			parts[i], err = u.sendPart(sending, begun.UploadId, int32(i+1), offset, min(partBytes, u.size-offset))
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return "", err
	}
	written, err := ifAbsent(func(ifNoneMatch *string) (*s3.CompleteMultipartUploadOutput, error) {
		return b.client.CompleteMultipartUpload(ctx, &s3.CompleteMultipartUploadInput{
			Bucket: &b.bucket, Key: u.fullKey(), UploadId: begun.UploadId, IfNoneMatch: ifNoneMatch,
			MultipartUpload: &s3types.CompletedMultipartUpload{Parts: parts},
		})
	})
	if err != nil {
		return "", u.explain(ctx, err)
	}
	return unquoteETag(written.ETag), nil
}

// partSize returns the size of each part of an object but the last.
func partSize(size int64) int64 { return max(smallestPart, (size+mostParts-1)/mostParts) }

func (u upload) sendPart(
	ctx context.Context, id *string, number int32, offset, length int64,
) (part s3types.CompletedPart, err error) {
	if err := ctx.Err(); err != nil {
		return part, err
	}
	sum, err := u.contentMD5(offset, length)
	if err != nil {
		return part, err
	}
	written, err := u.bucket.client.UploadPart(ctx, &s3.UploadPartInput{
		Bucket: &u.bucket.bucket, Key: u.fullKey(), UploadId: id, PartNumber: &number,
		Body: io.NewSectionReader(u.content, offset, length), ContentMD5: sum,
	})
	if err != nil {
		return part, u.explain(ctx, err)
	}
	return s3types.CompletedPart{PartNumber: &number, ETag: written.ETag}, nil
}

// abort frees the parts of an upload that failed, also after an interrupt. It ignores a failure, since the
// credentials need not allow it, and the parts only take up space.
func (u upload) abort(ctx context.Context, id *string) {
	const patience = 5 * time.Second
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), patience)
	defer cancel()
	input := &s3.AbortMultipartUploadInput{Bucket: &u.bucket.bucket, Key: u.fullKey(), UploadId: id}
	u.bucket.client.AbortMultipartUpload(ctx, input)
}
