package objects

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
	"gopkg.in/ini.v1"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/files"
)

// settings are what the AWS_* variables and files say.
type settings struct {
	endpoint    *url.URL
	region      string // "" has Amazon say where the bucket is
	transport   *http.Transport
	credentials *credentials.Credentials
}

// variable drops the line end that a pasted secret often has.
func variable(name string) string { return strings.TrimSpace(os.Getenv(name)) }

func loadSettings() (*settings, error) {
	profile, err := loadProfile()
	if err != nil {
		return nil, err
	}
	s := &settings{region: cmp.Or(variable("AWS_REGION"), variable("AWS_DEFAULT_REGION"), profile["region"])}
	endpoint := cmp.Or(variable("AWS_ENDPOINT_URL_S3"), variable("AWS_ENDPOINT_URL"), profile["endpoint_url"])
	switch {
	case endpoint != "":
		s.region = cmp.Or(s.region, "us-east-1")
	case profile["services"] != "": // or the evidence would go to Amazon instead
		return nil, errors.New("the AWS profile names a `services` section, which is not read; set AWS_ENDPOINT_URL_S3")
	default:
		endpoint = "https://s3.amazonaws.com"
	}
	s.endpoint, err = parseEndpoint(endpoint)
	if err != nil {
		return nil, err
	}
	s.transport, err = newTransport(cmp.Or(variable("AWS_CA_BUNDLE"), profile["ca_bundle"]))
	if err != nil {
		return nil, err
	}
	s.credentials, err = s.findCredentials()
	return s, err
}

// loadProfile returns the profile's entries in the config file, if there are any.
func loadProfile() (map[string]string, error) {
	path := os.Getenv("AWS_CONFIG_FILE")
	if path == "" {
		backend, err := os.UserHomeDir()
		if err != nil {
			return nil, nil
		}
		path = filepath.Join(backend, ".aws", "config")
	}
	text, err := files.ReadText(path, 1<<20)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	config, err := ini.LoadSources(ini.LoadOptions{AllowNestedValues: true}, text)
	if err != nil { // which quotes the line, and that may hold a key
		return nil, fmt.Errorf("%s has a line that is neither [section] nor name = value", path)
	}
	name := cmp.Or(variable("AWS_PROFILE"), "default")
	if name == "default" && config.HasSection(name) {
		return config.Section(name).KeysHash(), nil
	}
	return config.Section("profile " + name).KeysHash(), nil
}

// parseEndpoint does not repeat a bad one, which may hold a password.
func parseEndpoint(text string) (*url.URL, error) {
	endpoint, err := url.Parse(strings.TrimRight(text, "/"))
	isWeb := err == nil && (endpoint.Scheme == "https" || endpoint.Scheme == "http")
	if !isWeb || endpoint.Host == "" || *endpoint != (url.URL{Scheme: endpoint.Scheme, Host: endpoint.Host}) {
		return nil, errors.New("the endpoint must be https://HOST or http://HOST, with a port if need be and nothing else; check AWS_ENDPOINT_URL")
	}
	return endpoint, nil
}

func newTransport(authorities string) (*http.Transport, error) {
	transport, err := minio.DefaultTransport(true)
	if err != nil || authorities == "" {
		return transport, err
	}
	certificates, err := files.ReadText(authorities, 16<<20)
	if err != nil {
		return nil, fmt.Errorf("AWS_CA_BUNDLE: %w", err)
	}
	transport.TLSClientConfig = &tls.Config{RootCAs: x509.NewCertPool()}
	if !transport.TLSClientConfig.RootCAs.AppendCertsFromPEM(certificates) {
		return nil, fmt.Errorf("AWS_CA_BUNDLE: %s holds no certificate in PEM form", authorities)
	}
	return transport, nil
}

// findCredentials leaves out minio-go's IAM source, which asks the instance
// metadata address whatever it is told.
func (s *settings) findCredentials() (*credentials.Credentials, error) {
	id, secret := variable("AWS_ACCESS_KEY_ID"), variable("AWS_SECRET_ACCESS_KEY")
	switch {
	case id != "" && secret != "":
		return credentials.NewStaticV4(id, secret, variable("AWS_SESSION_TOKEN")), nil
	case id != "" || secret != "":
		return nil, errors.New("only one of AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY is set")
	case variable("AWS_WEB_IDENTITY_TOKEN_FILE") != "":
		return s.webIdentity()
	}
	fromFiles := credentials.NewFileAWSCredentials("", "")
	found, err := fromFiles.GetWithContext(nil)
	if err == nil && found.AccessKeyID != "" {
		return fromFiles, nil
	}
	// The library's error may quote a line of the file.
	const message = "there are no credentials for the bucket: AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY are not set, " +
		"and the AWS profile %s gives no keys, by itself, by credential_process or by SSO"
	return nil, fmt.Errorf(message, wire.Quote(cmp.Or(variable("AWS_PROFILE"), "default")))
}

// webIdentity trades a CI job's or a pod's token for a role's keys.
func (s *settings) webIdentity() (*credentials.Credentials, error) {
	amazon := "https://sts." + cmp.Or(s.region, "us-east-1") + ".amazonaws.com"
	endpoint, err := parseEndpoint(cmp.Or(variable("AWS_ENDPOINT_URL_STS"), variable("AWS_ENDPOINT_URL"), amazon))
	if err != nil {
		return nil, err
	}
	return credentials.New(&credentials.STSWebIdentity{
		STSEndpoint: endpoint.String(),
		RoleARN:     variable("AWS_ROLE_ARN"),
		Client:      &http.Client{Transport: s.transport, Timeout: attemptTime},
		GetWebIDTokenExpiry: func() (*credentials.WebIdentityToken, error) {
			token, err := webToken()
			return &credentials.WebIdentityToken{Token: token}, err
		},
	}), nil
}

// webToken is read each time, since its issuer renews the file.
func webToken() (string, error) {
	text, err := files.ReadText(variable("AWS_WEB_IDENTITY_TOKEN_FILE"), 1<<20)
	return strings.TrimSpace(string(text)), err
}
