package objects

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"

	"github.com/aws/aws-sdk-go-v2/service/s3"
)

// Read returns some bytes, which must lie within the object's size.
func (b *Bucket) Read(ctx context.Context, object Object, offset, length int64) ([]byte, error) {
	if length == 0 {
		return nil, nil
	}
	data := make([]byte, length)
	if err := b.readAt(ctx, object, data, offset, nil); err != nil {
		return nil, err
	}
	return data, nil
}

// readAt fills data in one request. If ifMatch is set, the object must still have that ETag.
func (b *Bucket) readAt(ctx context.Context, object Object, data []byte, offset int64, ifMatch *string) error {
	input := &s3.GetObjectInput{Bucket: &b.bucket, Key: new(b.prefix + object.Key), IfMatch: ifMatch}
	permission, length := "s3:GetObject", int64(len(data))
	if object.version != "" {
		input.VersionId, permission = &object.version, "s3:GetObjectVersion"
	}
	if length < object.Size {
		input.Range = new(fmt.Sprintf("bytes=%d-%d", offset, offset+length-1))
	}
	_, err := b.client.GetObject(ctx, input, b.readReply(func(response *http.Response) ([]byte, error) {
		if _, err := io.ReadFull(response.Body, data); err != nil {
			return nil, err
		}
		// Other bytes than were asked for, such as a proxy's page, must not be taken for damage.
		if extra, _ := io.CopyN(io.Discard, response.Body, 1); extra > 0 {
			return nil, fmt.Errorf("more than the %d bytes that were asked for were sent", length)
		}
		if response.Header.Get("Last-Modified") == "" {
			return nil, errors.New("the reply is not an object")
		}
		return nil, nil
	}))
	reply := replyOf(err)
	isGone := reply.code == "NoSuchKey" || reply.code == "NoSuchVersion"
	if isGone || reply.status == http.StatusRequestedRangeNotSatisfiable || reply.status == http.StatusPreconditionFailed {
		// That is no verdict, which the next listing will give.
		const message = "%s was listed, but cannot be read; it may just have been removed or replaced, so try again"
		return fmt.Errorf(message, b.URL(object.Key))
	}
	return b.explain(ctx, err, permission, object.Key)
}

// The bounds on what a stream asks for in one request.
const (
	smallestRange = 64 << 10
	largestRange  = 8 << 20
)

// NewReader streams an object, and needs no closing. Each request asks for as much as all before it, up to
// 8 MiB. So a caller who stops early has downloaded at most twice what it read, or 64 KiB.
func (b *Bucket) NewReader(ctx context.Context, object Object) io.Reader {
	s := &stream{ctx: ctx, bucket: b, object: object}
	if object.ETag != "" { // or the ranges could be of two objects
		s.ifMatch = new(`"` + object.ETag + `"`)
	}
	return s
}

type stream struct {
	ctx     context.Context
	bucket  *Bucket
	object  Object
	ifMatch *string

	fetched int64
	buffer  []byte
	unread  []byte // the end of buffer
	err     error
}

func (s *stream) Read(data []byte) (int, error) {
	if len(s.unread) == 0 && s.err == nil {
		s.err = s.fetch()
	}
	n := copy(data, s.unread)
	s.unread = s.unread[n:]
	return n, s.err
}

// fetch downloads the next range.
func (s *stream) fetch() error {
	length := int(min(max(s.fetched, smallestRange), largestRange, s.object.Size-s.fetched))
	if length == 0 {
		return io.EOF
	}
	s.buffer = slices.Grow(s.buffer[:0], length)[:length]
	if err := s.bucket.readAt(s.ctx, s.object, s.buffer, s.fetched, s.ifMatch); err != nil {
		return err
	}
	s.fetched, s.unread = s.fetched+int64(length), s.buffer
	return nil
}
