package objects

import (
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
)

const (
	// racers is how many writes compete for the probe's key.
	racers = 4
	// headStart is how long their headers are with the server before their bodies.
	headStart = 50 * time.Millisecond
)

// RequireConditionalWrites refuses a server that lets two writes create one key, since
// there one importer would overwrite another. Some servers ignore the condition, and
// some check it first and write later. It leaves one object, under a new key that
// starts with prefix.
func (b *Bucket) RequireConditionalWrites(ctx context.Context, prefix string, data []byte) error {
	key := prefix + rand.Text()
	// A write that failed in the race proves nothing, so one more has to be refused.
	for created := b.race(ctx, key, data); created < 2; created++ {
		_, err := b.putIfAbsent(ctx, key, data)
		if isTaken(err) {
			return nil
		}
		if replyOf(err).status == http.StatusNotImplemented {
			break
		}
		if err != nil {
			return b.explain(ctx, err, "s3:PutObject", key)
		}
	}
	return fmt.Errorf("%s does not honour conditional writes (If-None-Match), or not atomically, "+
		"so two imports could overwrite each other; nothing was imported; use another server, or a file", b.Server())
}

// race writes a key several times at once, and counts the writes that succeed. It holds
// their bodies back, so that a server which checks first has checked all before any ends.
func (b *Bucket) race(ctx context.Context, key string, data []byte) int64 {
	var connecting, writing sync.WaitGroup
	var created atomic.Int64
	connecting.Add(racers)
	for range racers {
		writing.Go(func() {
			connected := sync.OnceFunc(connecting.Done)
			defer connected() // a write that fails early must not hold up the others
			wait := sync.OnceFunc(func() {
				connected()
				connecting.Wait()
				time.Sleep(headStart)
			})
			// The body is held only as it is sent, since the SDK reads it before that to sign it.
			hold := eachAttempt(func(request *http.Request) (*http.Response, error) {
				request.Body = heldReader{request.Body, wait}
				return b.http.Do(request)
			})
			once := func(o *s3.Options) { o.Retryer = aws.NopRetryer{} }
			if _, err := b.putIfAbsent(ctx, key, data, hold, once); err == nil {
				created.Add(1)
			}
		})
	}
	writing.Wait()
	return created.Load()
}

// heldReader calls wait before each read.
type heldReader struct {
	io.ReadCloser
	wait func()
}

func (h heldReader) Read(data []byte) (int, error) {
	h.wait()
	return h.ReadCloser.Read(data)
}
