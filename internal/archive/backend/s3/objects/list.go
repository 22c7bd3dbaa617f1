package objects

import (
	"context"
	"errors"
	"net/url"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	s3types "github.com/aws/aws-sdk-go-v2/service/s3/types"
)

// Object is the first version that a key still has.
type Object struct {
	Key  string // without the archive's prefix
	Size int64
	ETag string // without its quotes
	// Hidden says that the key was deleted. Only a versioned bucket shows that.
	Hidden bool
	// Erased says that nothing but a delete marker is left of it.
	Erased bool

	version string
	next    *Object // the version after this one
}

var errListingStuck = errors.New("the listing is cut short, and does not say where it goes on")

// List returns, by key, the objects whose keys start with prefix, at any depth.
func (b *Bucket) List(ctx context.Context, prefix string) (map[string]Object, error) {
	found, permission, err := b.list(ctx, prefix)
	return found, b.explain(ctx, err, permission, "")
}

// list is List with the SDK's own error, and the permission that it needed.
func (b *Bucket) list(ctx context.Context, prefix string) (found map[string]Object, permission string, err error) {
	if b.versioned {
		found, err = b.listVersions(ctx, prefix)
		return found, "s3:ListBucketVersions", err
	}
	found, err = b.listObjects(ctx, prefix)
	return found, "s3:ListBucket", err
}

// Find lists one key. Unlike a plain read, that sees past a deletion.
func (b *Bucket) Find(ctx context.Context, key string) (object Object, exists bool, err error) {
	found, err := b.List(ctx, key)
	object, exists = found[key]
	return object, exists, err
}

// listObjects lists a bucket without versions. The SDK's paginator is not used, since it takes a truncated page
// without a token for the last.
func (b *Bucket) listObjects(ctx context.Context, prefix string) (map[string]Object, error) {
	found := map[string]Object{}
	input := s3.ListObjectsV2Input{
		Bucket: &b.bucket, Prefix: new(b.prefix + prefix), EncodingType: s3types.EncodingTypeUrl,
	}
	for {
		page, err := b.client.ListObjectsV2(ctx, &input, b.expectXML("a listing of objects", "ListBucketResult"))
		if err != nil {
			return nil, err
		}
		for _, object := range page.Contents {
			key := strings.TrimPrefix(decodeKey(object.Key, page.EncodingType), b.prefix)
			found[key] = Object{Key: key, Size: aws.ToInt64(object.Size), ETag: unquoteETag(object.ETag)}
		}
		if !aws.ToBool(page.IsTruncated) {
			return found, nil
		}
		token := aws.ToString(page.NextContinuationToken)
		if token == "" || token == aws.ToString(input.ContinuationToken) {
			return nil, errListingStuck
		}
		input.ContinuationToken = &token
	}
}

// listVersions lists a bucket with versions. The SDK's paginator is not used, since it does not decode the marker.
func (b *Bucket) listVersions(ctx context.Context, prefix string) (map[string]Object, error) {
	found, hidden := map[string]Object{}, map[string]bool{}
	input := s3.ListObjectVersionsInput{Prefix: new(b.prefix + prefix)}
	for {
		page, err := b.versionsPage(ctx, input)
		if err != nil {
			return nil, err
		}
		for _, version := range page.Versions { // a key's versions come newest first
			key := strings.TrimPrefix(decodeKey(version.Key, page.EncodingType), b.prefix)
			object := Object{Key: key, Size: aws.ToInt64(version.Size), ETag: unquoteETag(version.ETag)}
			object.version = aws.ToString(version.VersionId)
			if next, ok := found[key]; ok {
				object.next = &next
			}
			found[key] = object
		}
		for _, marker := range page.DeleteMarkers {
			key := strings.TrimPrefix(decodeKey(marker.Key, page.EncodingType), b.prefix)
			hidden[key] = hidden[key] || aws.ToBool(marker.IsLatest)
		}
		if !aws.ToBool(page.IsTruncated) {
			break
		}
		key, version := decodeKey(page.NextKeyMarker, page.EncodingType), aws.ToString(page.NextVersionIdMarker)
		if key == "" || key == aws.ToString(input.KeyMarker) && version == aws.ToString(input.VersionIdMarker) {
			return nil, errListingStuck
		}
		input.KeyMarker, input.VersionIdMarker = &key, page.NextVersionIdMarker
	}
	for key, isHidden := range hidden {
		object, hasVersion := found[key]
		object.Key, object.Hidden, object.Erased = key, hasVersion && isHidden, !hasVersion
		found[key] = object
	}
	return found, nil
}

func (b *Bucket) versionsPage(
	ctx context.Context, input s3.ListObjectVersionsInput,
) (*s3.ListObjectVersionsOutput, error) {
	input.Bucket, input.EncodingType = &b.bucket, s3types.EncodingTypeUrl
	// Servers differ on the name.
	expect := b.expectXML("a listing of versions", "ListVersionsResult", "ListBucketVersionsResult")
	return b.client.ListObjectVersions(ctx, &input, expect)
}

// decodeKey undoes a listing's URL encoding, which is asked for because XML cannot hold every key.
func decodeKey(listed *string, encoding s3types.EncodingType) string {
	key := aws.ToString(listed)
	if decoded, err := url.QueryUnescape(key); err == nil && encoding == s3types.EncodingTypeUrl {
		return decoded
	}
	return key
}

func unquoteETag(etag *string) string { return strings.Trim(aws.ToString(etag), `"`) }
