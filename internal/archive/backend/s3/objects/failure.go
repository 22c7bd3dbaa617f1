package objects

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws/retry"
	"github.com/aws/smithy-go"
	smithyhttp "github.com/aws/smithy-go/transport/http"
)

// reply is what a server answered to a request that failed.
type reply struct {
	status int    // 0 if it did not answer
	code   string // S3's name for the error
	region string // where it says that the bucket is
}

func replyOf(err error) (r reply) {
	if failure, ok := errors.AsType[*smithyhttp.ResponseError](err); ok {
		r.status, r.region = failure.HTTPStatusCode(), failure.Response.Header.Get("X-Amz-Bucket-Region")
	}
	if refusal, ok := errors.AsType[smithy.APIError](err); ok {
		r.code = refusal.ErrorCode()
	}
	return r
}

var badCredentials = []string{
	"InvalidAccessKeyId", "SignatureDoesNotMatch", "ExpiredToken", "InvalidToken", "InvalidTokenId",
}

// explain turns the failure of a request into a message. The request needed a permission on a key.
func (b *Bucket) explain(ctx context.Context, err error, permission, key string) error {
	if err == nil {
		return nil
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if failure, ok := errors.AsType[credentialsError](err); ok {
		return failure
	}
	reply, reason := replyOf(err), b.credentials.reason(cause(err))
	_, wasRetried := errors.AsType[*retry.MaxAttemptsError](err)
	switch {
	case reply.status == 0:
		const message = "cannot reach %s at %s: %s; check the network and AWS_ENDPOINT_URL, and try again"
		return fmt.Errorf(message, b.Name(), b.server, reason)
	case reply.code == "NoSuchBucket":
		return fmt.Errorf("%s has no bucket %s; check the name, or create the bucket first", b.server, b.bucket)
	case slices.Contains(badCredentials, reply.code):
		return fmt.Errorf("%s refuses the credentials (%s); check AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and "+
			"AWS_SESSION_TOKEN, or the profile", b.server, reason)
	case reply.code == "AuthorizationHeaderMalformed" || reply.status == http.StatusMovedPermanently:
		const message = "the bucket %s is in another region (%s); check AWS_REGION and AWS_ENDPOINT_URL"
		return fmt.Errorf(message, b.bucket, reason)
	case reply.code == "AccessDenied":
		return fmt.Errorf("access to %s is denied (%s); the credentials need the permission %s, "+
			"and any other that the server names", b.URL(key), reason, permission)
	case wasRetried:
		const message = "%s keeps answering %d (%s) for %s; try again later"
		return fmt.Errorf(message, b.server, reply.status, reason, b.URL(key))
	}
	return fmt.Errorf("%s answers %d (%s) to %s on %s", b.server, reply.status, reason, permission, b.URL(key))
}

// cause strips what the SDK and net/http put around an error.
func cause(err error) error {
	if failure, ok := errors.AsType[*url.Error](err); ok {
		return failure.Err
	}
	if failure, ok := errors.AsType[*smithyhttp.RequestSendError](err); ok {
		return failure.Err
	}
	if failure, ok := errors.AsType[*smithyhttp.ResponseError](err); ok {
		return failure.Err
	}
	return err
}
