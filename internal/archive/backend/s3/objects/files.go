package objects

import (
	"context"
	"maps"
	"path"
	"slices"
	"strings"
)

// OpenFiles opens s3://BUCKET/PREFIX as a folder, or s3://BUCKET/PREFIX/NAME as one file. It returns, in the order
// of their keys, the objects below that name at any depth, or if there are none the object that has the name.
// It leaves out those that were deleted, and the empty ones that stand for folders. Finding none is no error.
func OpenFiles(ctx context.Context, name string) (*Bucket, []Object, error) {
	b, err := Open(ctx, name)
	if err != nil {
		return nil, nil, err
	}
	listed, err := b.List(ctx, "")
	found := filesAmong(listed)
	if err == nil && len(found) == 0 && b.prefix != "" && !strings.HasSuffix(strings.TrimSpace(name), "/") {
		found, err = b.narrowToFile(ctx)
	}
	if err != nil {
		b.Close()
		return nil, nil, err
	}
	return b, found, nil
}

// narrowToFile looks for an object that has the bucket's own address. If there is one, the bucket becomes its folder.
func (b *Bucket) narrowToFile(ctx context.Context) ([]Object, error) {
	folder := *b
	var key string
	folder.prefix, key = path.Split(strings.TrimSuffix(b.prefix, "/"))
	listed, permission, err := folder.list(ctx, key)
	if replyOf(err).code == "AccessDenied" { // a policy for PREFIX/* allows no look at PREFIX itself
		return nil, nil
	}
	found := slices.DeleteFunc(filesAmong(listed), func(object Object) bool { return object.Key != key })
	if len(found) > 0 {
		b.prefix = folder.prefix
	}
	return found, b.explain(ctx, err, permission, "")
}

func filesAmong(listed map[string]Object) (found []Object) {
	for _, key := range slices.Sorted(maps.Keys(listed)) {
		isFolder := key == "" || strings.HasSuffix(key, "/")
		if object := listed[key]; !isFolder && !object.Hidden && !object.Erased {
			found = append(found, object)
		}
	}
	return found
}
