package objects

import (
	"bytes"
	"cmp"
	"context"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials/stscreds"
	"github.com/aws/aws-sdk-go-v2/feature/ec2/imds"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/smithy-go/logging"

	"github.com/odexaevidence/odexa-evidence/internal/keyfile"
)

const defaultRegion = "us-east-1"

// amazonHost matches the hosts of Amazon's S3, and captures the region if the name has one. It leaves out Amazon's
// other hosts, since a load balancer there may lead to any server.
var amazonHost = regexp.MustCompile(`(?:^|\.)s3(?:-fips|-accelerate)?(?:\.dualstack)?` +
	`(?:[.-]([a-z]+(?:-[a-z]+)+-\d+))?(?:\.vpce)?\.amazonaws\.(?:com|com\.cn|eu)$`)

// configure makes the client for a bucket from the SDK's settings. It sends no request to the bucket.
func configure(ctx context.Context, name string) (*Bucket, error) {
	at, err := parseAddress(name)
	if err != nil {
		return nil, err
	}
	var p profile
	defer p.close()
	if err := p.open(ctx); err != nil {
		return nil, err
	}
	settings, err := p.loadConfig(ctx)
	if err != nil {
		return nil, err
	}
	b := &Bucket{address: at, credentials: &credentials{provider: p.mendProcess(settings.Credentials), profile: p.name}}
	b.http = &http.Client{
		Transport:     settings.HTTPClient.(*awshttp.BuildableClient).GetTransport(), // whose connections Close can end
		Timeout:       attemptTimeout,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	options := s3.NewFromConfig(settings).Options()
	options.Credentials, options.HTTPClient = b.credentials, b.http
	// Other servers lack the newer checksums, and some mishandle "Expect: 100-continue".
	options.RequestChecksumCalculation = aws.RequestChecksumCalculationWhenRequired
	options.ResponseChecksumValidation = aws.ResponseChecksumValidationWhenRequired
	options.ContinueHeaderThresholdBytes = -1
	options.BaseEndpoint = p.endpoint(ctx, s3.ServiceID)
	if options.BaseEndpoint != nil {
		endpoint, err := parseEndpoint(*options.BaseEndpoint)
		if err != nil {
			return nil, err
		}
		options.BaseEndpoint = new(endpoint.String())
		amazon := amazonHost.FindStringSubmatch(strings.ToLower(endpoint.Hostname()))
		options.UsePathStyle = amazon == nil
		if amazon != nil {
			options.Region = cmp.Or(amazon[1], options.Region)
		}
	}
	options.Region = cmp.Or(options.Region, defaultRegion)
	return b, b.connect(ctx, options)
}

// connect sets the bucket's client, and the name of the server that it will use.
func (b *Bucket) connect(ctx context.Context, options s3.Options) error {
	server, err := options.EndpointResolverV2.ResolveEndpoint(ctx, s3.EndpointParameters{
		Region:       &options.Region,
		Endpoint:     options.BaseEndpoint,
		UseFIPS:      new(options.EndpointOptions.UseFIPSEndpoint == aws.FIPSEndpointStateEnabled),
		UseDualStack: new(options.EndpointOptions.UseDualStackEndpoint == aws.DualStackEndpointStateEnabled),
	})
	if err != nil {
		return fmt.Errorf("the AWS settings lead to no server: %w; check AWS_REGION and AWS_ENDPOINT_URL", err)
	}
	b.client, b.server = s3.New(options), server.URI.String()
	return nil
}

// loadConfig has the SDK load its settings and choose the source of the credentials.
func (p *profile) loadConfig(ctx context.Context) (aws.Config, error) {
	client := awshttp.NewBuildableClient().WithTimeout(attemptTimeout).WithTransportOptions(func(t *http.Transport) {
		t.ResponseHeaderTimeout = replyTimeout
	})
	maxAttempts := cmp.Or(p.env.RetryMaxAttempts, p.shared.RetryMaxAttempts, attempts)
	options := []func(*config.LoadOptions) error{
		config.WithSharedConfigFiles([]string{p.configFile.sdkPath}),
		config.WithSharedCredentialsFiles([]string{p.credentialsFile.sdkPath}),
		config.WithHTTPClient(client),
		config.WithLogger(logging.Nop{}),
		config.WithRetryer(func() aws.Retryer { return newRetryer(maxAttempts) }),
		config.WithEC2IMDSClientEnableState(cmp.Or(p.env.EC2IMDSClientEnableState, imds.ClientDisabled)),
		config.WithCredentialsCacheOptions(func(o *aws.CredentialsCacheOptions) { o.ExpiryWindow = renewalMargin }),
		config.WithAssumeRoleCredentialOptions(func(o *stscreds.AssumeRoleOptions) {
			o.Client = p.mendSTS(ctx, o.Client)
		}),
		config.WithWebIdentityRoleCredentialOptions(func(o *stscreds.WebIdentityRoleOptions) {
			if client := p.mendSTS(ctx, o.Client); client != nil {
				o.Client = webIdentityClient{client}
			}
		}),
	}
	if path := cmp.Or(p.env.CustomCABundle, p.shared.CustomCABundle); path != "" {
		// The SDK would skip any certificate that it cannot parse.
		certificates, err := keyfile.Certificates(path, keyfile.TLSServers)
		if err != nil {
			return aws.Config{}, fmt.Errorf("AWS_CA_BUNDLE or the profile's ca_bundle: %w", err)
		}
		var bundle bytes.Buffer
		for _, certificate := range certificates {
			bundle.Write(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate.Raw}))
		}
		options = append(options, config.WithCustomCABundle(&bundle))
	}
	settings, err := config.LoadDefaultConfig(ctx, options...)
	if err != nil {
		return aws.Config{}, p.unusable(err)
	}
	return settings, nil
}

// parseEndpoint accepts a scheme and a host. Its error does not repeat the text, which may hold a password.
func parseEndpoint(text string) (*url.URL, error) {
	endpoint, err := url.Parse(strings.TrimRight(text, "/"))
	isWeb := err == nil && (endpoint.Scheme == "https" || endpoint.Scheme == "http")
	if !isWeb || endpoint.Host == "" || *endpoint != (url.URL{Scheme: endpoint.Scheme, Host: endpoint.Host}) {
		return nil, errors.New("the endpoint must be https://HOST or http://HOST, with a port if need be and " +
			"nothing else; check AWS_ENDPOINT_URL, or the profile's endpoint_url")
	}
	return endpoint, nil
}
