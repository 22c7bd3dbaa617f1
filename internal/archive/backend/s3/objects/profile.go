package objects

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/config"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// profile is what the SDK reads in the AWS_* variables and the two AWS files.
type profile struct {
	name                        string
	configFile, credentialsFile profileFile
	env                         config.EnvConfig
	shared                      config.SharedConfig
}

// open reads the settings, and refuses those that the SDK would skip in silence. With an endpoint skipped,
// the evidence would go to Amazon. The caller must call close.
func (p *profile) open(ctx context.Context) (err error) {
	if err := checkVariables(); err != nil {
		return err
	}
	p.env, err = config.NewEnvConfig()
	if err != nil {
		return fmt.Errorf("cannot use the AWS_* variables: %s", wire.Quote(err.Error()))
	}
	p.name = cmp.Or(p.env.SharedConfigProfile, config.DefaultSharedConfigProfile)
	err = cmp.Or(
		p.configFile.open(cmp.Or(p.env.SharedConfigFile, config.DefaultSharedConfigFilename())),
		p.credentialsFile.open(cmp.Or(p.env.SharedCredentialsFile, config.DefaultSharedCredentialsFilename())),
	)
	if err != nil {
		return fmt.Errorf("cannot read the AWS settings: %w", err)
	}
	p.shared, err = p.load(ctx, []string{p.configFile.sdkPath})
	_, isMissing := err.(config.SharedConfigProfileNotExistError) // if wrapped, it is about a source_profile
	if err != nil && (!isMissing || p.env.SharedConfigProfile != "") {
		return p.unusable(err)
	}
	// Where both files have the profile, the SDK leaves these two out of the merge. The AWS CLI does not.
	if beside, err := p.load(ctx, []string{}); err == nil {
		p.shared.BaseEndpoint = cmp.Or(beside.BaseEndpoint, p.shared.BaseEndpoint)
		p.shared.ServicesSectionName = cmp.Or(p.shared.ServicesSectionName, beside.ServicesSectionName)
	}
	if section := p.shared.ServicesSectionName; section != "" && len(p.shared.Services.ServiceValues) == 0 {
		return p.unusable(fmt.Errorf("put both services = %s and [services %[1]s] in the config file", section))
	}
	return nil
}

func (p *profile) close() {
	p.configFile.close()
	p.credentialsFile.close()
}

func (p *profile) load(ctx context.Context, configFiles []string) (config.SharedConfig, error) {
	return config.LoadSharedConfigProfile(ctx, p.name, func(o *config.LoadSharedConfigOptions) {
		o.ConfigFiles, o.CredentialsFiles = configFiles, []string{p.credentialsFile.sdkPath}
	})
}

func (p *profile) unusable(err error) error {
	return fmt.Errorf("cannot use the AWS profile %s of %s and %s: %s",
		wire.Quote(p.name), p.configFile.path, p.credentialsFile.path, wire.Quote(err.Error()))
}

// endpoint returns the server that is set for a service, or nil for Amazon's. The SDK's own choice is not used, since
// it gives STS neither AWS_ENDPOINT_URL nor endpoint_url, and would send a private server's token to Amazon.
func (p *profile) endpoint(ctx context.Context, service string) *string {
	inVariable, _, _ := p.env.GetServiceBaseEndpoint(ctx, service)
	inProfile, _, _ := p.shared.GetServiceBaseEndpoint(ctx, service)
	endpoint := cmp.Or(inVariable, p.env.BaseEndpoint, inProfile, p.shared.BaseEndpoint)
	ignored, _, _ := config.GetIgnoreConfiguredEndpoints(ctx, []any{p.env, p.shared})
	if endpoint == "" || ignored {
		return nil
	}
	return &endpoint
}

var (
	keyVariables   = []string{"AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"}
	otherVariables = []string{
		"AWS_REGION", "AWS_DEFAULT_REGION", "AWS_PROFILE", "AWS_DEFAULT_PROFILE", "AWS_CONFIG_FILE",
		"AWS_SHARED_CREDENTIALS_FILE", "AWS_CA_BUNDLE", "AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3",
		"AWS_ENDPOINT_URL_STS", "AWS_ROLE_ARN", "AWS_ROLE_SESSION_NAME", "AWS_WEB_IDENTITY_TOKEN_FILE",
		"AWS_CONTAINER_CREDENTIALS_FULL_URI", "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI", "AWS_EC2_METADATA_DISABLED",
	}
)

// checkVariables refuses what an env file leaves around a value, and half a pair of keys. A pasted key may have a
// line end, which [credentials.Retrieve] drops.
func checkVariables() error {
	for _, name := range slices.Concat(keyVariables, otherVariables) {
		value := os.Getenv(name)
		trimmed := strings.TrimSpace(value)
		if strings.Trim(trimmed, `"'“”‘’`) != trimmed {
			return fmt.Errorf("%s still has its quotes, as from an env file; remove them", name)
		}
		if trimmed != value && !slices.Contains(keyVariables, name) {
			return fmt.Errorf("%s has a space, a carriage return or a line end around it; remove that", name)
		}
	}
	if (os.Getenv("AWS_ACCESS_KEY_ID") == "") != (os.Getenv("AWS_SECRET_ACCESS_KEY") == "") {
		return errors.New("only one of AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY is set")
	}
	return nil
}
