package ship

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/gofrs/flock"

	"github.com/odexaevidence/odexa-evidence/internal/archive/backend/s3/objects"
	"github.com/odexaevidence/odexa-evidence/internal/archive/inbox"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/container"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/shipment"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/files"
)

// outbox publishes the shipments of one chain. It holds the state's lock.
type outbox struct {
	folder string
	bucket *objects.Bucket // nil for a folder
	// waiting is the file that has a shipment until it is published.
	waiting string
	lock    *flock.Flock
}

func openOutbox(ctx context.Context, options Options) (o *outbox, err error) {
	if options.State == "" || options.Out == "" {
		return nil, errors.New("a shipment needs a state file, and a folder or bucket to go to")
	}
	if err := os.MkdirAll(filepath.Dir(options.State), 0o777); err != nil {
		return nil, err
	}
	// A link and its target are one state.
	state, err := files.Resolve(options.State)
	if err != nil {
		return nil, err
	}
	o = &outbox{folder: options.Out, waiting: state + ".next", lock: flock.New(state + ".lock")}
	switch {
	case inbox.IsBucket(options.Out):
		o.bucket, err = objects.Open(ctx, options.Out)
	case files.IsURL(options.Out):
		err = errors.New("a shipment goes to a folder or to s3://BUCKET/PREFIX, and to no other URL")
	default:
		err = os.MkdirAll(options.Out, 0o777)
	}
	if err != nil {
		return nil, err
	}
	if err := files.Lock(ctx, o.lock, "the state "+options.State); err != nil {
		o.close()
		return nil, fmt.Errorf("cannot lock the state %s: %w", options.State, err)
	}
	return o, nil
}

func (o *outbox) close() {
	o.lock.Close()
	if o.bucket != nil {
		o.bucket.Close()
	}
}

// publish sends the shipment that waits, if there is one and it has this id, and returns where it
// went. One with another id never got into the state, so the next shipment takes its place.
func (o *outbox) publish(ctx context.Context, id wire.Digest) (place string, err error) {
	file, err := os.Open(o.waiting)
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	}
	if err != nil {
		return "", err
	}
	defer file.Close()
	src := container.NewReader(file)
	waiting, err := shipment.Open(src)
	src.Close()
	if err != nil {
		return "", fmt.Errorf("cannot read the shipment that waits in %s: %s; remove it, and start a new chain with --full",
			o.waiting, err.Error())
	}
	if waiting.Statement.Digest != id {
		return "", nil
	}
	if place, err = o.copy(ctx, file, shipment.Name(waiting.Statement)); err != nil {
		return "", err
	}
	file.Close() // Windows removes no open file
	return place, os.Remove(o.waiting)
}

// copy may be repeated, since the name holds the id.
func (o *outbox) copy(ctx context.Context, file *os.File, name string) (place string, err error) {
	info, err := file.Stat()
	if err != nil {
		return "", err
	}
	if o.bucket != nil {
		return o.bucket.URL(name), o.bucket.Upload(ctx, name, file, info.Size())
	}
	place = filepath.Join(o.folder, name)
	return place, files.Write(place, files.Mode{Replace: true}, func(w io.Writer) error {
		_, err := io.Copy(w, io.NewSectionReader(file, 0, info.Size()))
		return err
	})
}
