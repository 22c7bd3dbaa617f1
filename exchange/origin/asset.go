package origin

import (
	"crypto"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"github.com/odexaevidence/odexa-evidence/internal/authority/address"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/rules"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/api"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/policy"
	"github.com/odexaevidence/odexa-evidence/internal/files"
)

// Asset is one version of a resource.
type Asset struct {
	AssetID, VersionID string
	ResourceURL        string
	Content            io.Reader // is hashed, not kept
	// Dependencies are the digests of assets that the site has published before.
	Dependencies []string
}

// PublishAsset signs an asset and makes it its resource's current version. key must belong to a service with the
// capability publish_assets. Publishing the same version again only makes it current; other content under its name is
// refused.
func (s *Site) PublishAsset(key crypto.Signer, asset Asset) (Published, error) {
	record, err := s.describe(asset)
	if err != nil {
		return Published{}, err
	}
	return s.locked(func() (Published, error) {
		// A repeated id and version would make every bundle that reaches both faulty.
		version := "/odexa-assets/versions/" +
			wire.DigestOf(wire.Encode([]wire.ID{record.AssetID, record.VersionID})).Hex() + ".jws"
		signed, err := s.published(version, record)
		if errors.Is(err, fs.ErrNotExist) {
			signed, err = s.sign(key, record)
		}
		if err != nil {
			return Published{}, err
		}
		for _, path := range []string{version, api.AssetPath(signed.Digest), api.CurrentAssetPath(record.ResourceURL)} {
			if err := s.publish(path, []byte(signed.Token)); err != nil {
				return Published{}, err
			}
		}
		return Published{URL: string(s.origin) + api.AssetPath(signed.Digest), Digest: signed.Digest.String()}, nil
	})
}

func (s *Site) describe(asset Asset) (wire.Asset, error) {
	resource := wire.URL(address.URL(asset.ResourceURL, s.origin))
	record := wire.Asset{
		ProtocolVersion: wire.ProtocolVersion, Origin: s.origin, AssetID: wire.ID(asset.AssetID),
		VersionID: wire.ID(asset.VersionID), ResourceURL: resource,
	}
	for _, text := range asset.Dependencies {
		digest, err := wire.Parse[wire.Digest](text)
		if err != nil {
			return record, fmt.Errorf("the dependency %w", err)
		}
		if _, err := os.Stat(s.path(api.AssetPath(digest))); err != nil {
			return record, fmt.Errorf("the dependency %s is not an asset of this site; publish it first", digest)
		}
		record.Dependencies = append(record.Dependencies, digest)
	}
	if _, err := wire.NewDoc(record); err != nil {
		return record, fmt.Errorf("the asset's %w", err)
	}
	if faults := rules.CheckAsset(s.origin, &record); len(faults) > 0 {
		return record, errors.New(faults[0].Message)
	}
	if err := policy.CheckSpelling(record.ResourceURL); err != nil {
		return record, err
	}
	if asset.Content == nil {
		return record, errors.New("the asset has no content")
	}
	hash := sha256.New()
	size, err := io.Copy(hash, asset.Content)
	record.ContentDigest, record.Bytes = wire.Digest(hash.Sum(nil)), wire.Int(size)
	return record, err
}

// published returns the record already at path, which must describe the same thing.
func (s *Site) published(path string, record wire.Asset) (*wire.Signed[wire.Asset], error) {
	token, err := files.Read(s.path(path), wire.MaxLineBytes)
	if err != nil {
		return nil, err
	}
	signed, err := wire.ParseSigned[wire.Asset](string(token))
	if err != nil {
		return nil, fmt.Errorf("%s is damaged: %w", s.path(path), err)
	}
	record.AuthorityDigest, record.PublishedAt = signed.Body.AuthorityDigest, signed.Body.PublishedAt
	if wire.DigestOf(wire.Encode(record)) != signed.Digest {
		return nil, fmt.Errorf("version %q of asset %q is already published, and differs; give this one a new version",
			record.VersionID, record.AssetID)
	}
	return signed, nil
}

func (s *Site) sign(key crypto.Signer, record wire.Asset) (*wire.Signed[wire.Asset], error) {
	current, err := s.current()
	if err != nil {
		return nil, err
	}
	record.AuthorityDigest, record.PublishedAt = current.Digest, max(wire.TimeOf(s.clock()), current.Body.IssuedAt)
	signer, err := api.AppointedSigner(&current.Body, wire.KindAsset, key, rules.Scope{Resource: record.ResourceURL},
		record.PublishedAt)
	if err != nil {
		return nil, fmt.Errorf("the key may not publish this asset: %w", err)
	}
	return wire.Sign(signer, record)
}
