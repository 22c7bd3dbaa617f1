package objects

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"strings"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials/ec2rolecreds"
	"github.com/aws/aws-sdk-go-v2/credentials/processcreds"
	"github.com/aws/aws-sdk-go-v2/credentials/ssocreds"
	"github.com/aws/aws-sdk-go-v2/service/sts"
	"github.com/aws/smithy-go"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/files"
)

// renewalMargin is how long before they expire temporary keys are renewed.
const renewalMargin = time.Minute

// credentials wraps the SDK's provider, to keep secrets out of errors.
type credentials struct {
	provider aws.CredentialsProvider
	profile  string
	latest   atomic.Pointer[aws.Credentials]
}

// credentialsError is ready to show. It wraps nothing, so a reply from STS is never taken for the bucket's.
type credentialsError string

func (e credentialsError) Error() string { return string(e) }

// Retrieve returns the keys, without the line end that a pasted one often has.
func (c *credentials) Retrieve(ctx context.Context) (aws.Credentials, error) {
	keys, err := c.provider.Retrieve(ctx)
	if err != nil {
		return aws.Credentials{}, credentialsError(c.explain(err))
	}
	for _, key := range []*string{&keys.AccessKeyID, &keys.SecretAccessKey, &keys.SessionToken} {
		*key = strings.TrimSpace(*key)
	}
	c.latest.Store(&keys)
	return keys, nil
}

func (c *credentials) explain(err error) string {
	profile := wire.Quote(c.profile)
	if _, ok := errors.AsType[*processcreds.ProviderError](err); ok { // whose text may hold the program's output
		if exit, ok := errors.AsType[*exec.ExitError](err); ok {
			return fmt.Sprintf("the credential_process of the AWS profile %s failed (%s)", profile, exit)
		}
		return fmt.Sprintf("the credential_process of the AWS profile %s must print only JSON, "+
			"with Version 1, AccessKeyId and SecretAccessKey", profile)
	}
	switch {
	case aws.IsCredentialsProvider(c.provider, (*ec2rolecreds.Provider)(nil)): // the SDK's last resort
		return fmt.Sprintf("there are no credentials for the bucket: AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY "+
			"are not set, the AWS profile %s gives no keys, and neither does instance metadata, "+
			"which is asked only if AWS_EC2_METADATA_DISABLED=false", profile)
	case aws.IsCredentialsProvider(c.provider, (*ssocreds.Provider)(nil)):
		return fmt.Sprintf("cannot get keys for the AWS profile %s: %s; run `aws sso login`", profile, c.reason(err))
	}
	return "cannot get keys for the AWS role: " + c.reason(err)
}

// reason quotes a server's own words, if the error has any. The SDK's preamble would use up the length of a quote.
func (c *credentials) reason(err error) string {
	if refusal, ok := errors.AsType[smithy.APIError](err); ok {
		return c.quote(refusal.ErrorCode() + " " + refusal.ErrorMessage())
	}
	return c.quote(strings.TrimPrefix(err.Error(), "failed to refresh cached credentials, "))
}

// quote quotes a text without the keys, since a server may echo a request.
func (c *credentials) quote(text string) string {
	if keys := c.latest.Load(); keys != nil {
		text = redact(redact(text, keys.SecretAccessKey), keys.SessionToken)
	}
	return wire.Quote(strings.TrimSpace(text))
}

func redact(text, secret string) string {
	if secret == "" {
		return text
	}
	return strings.ReplaceAll(text, secret, "...")
}

// mendProcess puts back the quotes of a credential_process that starts and ends with one, as in Amazon's example:
// "/a path/program" "an argument". The SDK strips that pair. Any other provider is returned as it is.
func (p *profile) mendProcess(provider aws.CredentialsProvider) aws.CredentialsProvider {
	source := &p.shared
	for source.Source != nil {
		source = source.Source
	}
	command := `"` + source.CredentialProcess + `"`
	wasStripped := strings.Contains(p.configFile.text, command) || strings.Contains(p.credentialsFile.text, command)
	if wasStripped && aws.IsCredentialsProvider(provider, (*processcreds.Provider)(nil)) {
		return aws.NewCredentialsCache(processcreds.NewProvider(command))
	}
	return provider
}

// mendSTS gives the SDK's client for roles its endpoint, and a region if none is set. It returns nil for no client,
// which is what the SDK passes when it only validates the options.
func (p *profile) mendSTS(ctx context.Context, client any) *sts.Client {
	made, ok := client.(*sts.Client)
	if !ok {
		return nil
	}
	options := made.Options()
	options.BaseEndpoint = p.endpoint(ctx, sts.ServiceID)
	options.Region = cmp.Or(options.Region, defaultRegion)
	options.Credentials = p.mendProcess(options.Credentials)
	return sts.New(options)
}

// webIdentityClient sends a CI job's token without its file's line end, and keeps the token out of errors.
type webIdentityClient struct{ client *sts.Client }

func (w webIdentityClient) AssumeRoleWithWebIdentity(
	ctx context.Context, input *sts.AssumeRoleWithWebIdentityInput, options ...func(*sts.Options),
) (*sts.AssumeRoleWithWebIdentityOutput, error) {
	text, err := io.ReadAll(files.Text(strings.NewReader(*input.WebIdentityToken)))
	if err != nil {
		return nil, err
	}
	token := strings.TrimSpace(string(text))
	input.WebIdentityToken = &token
	output, err := w.client.AssumeRoleWithWebIdentity(ctx, input, options...)
	if refusal, ok := errors.AsType[smithy.APIError](err); ok {
		err = &smithy.GenericAPIError{Code: refusal.ErrorCode(), Message: redact(refusal.ErrorMessage(), token)}
	}
	return output, err
}
