package inbox

import (
	"context"
	"errors"
	"path"
	"slices"
	"strings"

	"github.com/odexaevidence/odexa-evidence/internal/archive/backend/s3/objects"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/stamp"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// addBucket takes keys as [Finder.walk] takes paths. An extracted bundle is not read from a bucket.
func (f *Finder) addBucket(ctx context.Context, url string) {
	bucket, found, err := objects.OpenFiles(ctx, url)
	if err != nil {
		f.fail("the inbox", err) // its URL may hold a password
		return
	}
	f.buckets = append(f.buckets, bucket)
	byKey := map[string]*objects.Object{}
	for i, object := range found {
		byKey[object.Key] = &found[i]
	}
	for i, object := range found {
		name := bucket.URL(object.Key)
		folders, base := path.Split(object.Key)
		owner := strings.TrimSuffix(object.Key, stamp.Suffix)
		switch {
		case strings.HasPrefix(base, "._"):
			f.PassedOver(name, appleReason)
		case slices.ContainsFunc(strings.Split(folders, "/"), isHidden):
			f.PassedOver(name, hiddenReason)
		case IsEvidenceName(base):
			f.Files = append(f.Files, File{
				Name: name, bucket: bucket, object: &found[i], stamp: byKey[object.Key+stamp.Suffix],
			})
		case base == wire.ManifestPath:
			f.fail(name, errors.New("an extracted bundle cannot be read from a bucket; put the bundle's file there"))
		case !IsEvidenceName(owner) || byKey[owner] == nil:
			f.PassedOver(name, f.misnamed(name))
		}
	}
}
