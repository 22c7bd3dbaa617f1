package s3

import (
	"maps"
	"slices"

	"github.com/odexaevidence/odexa-evidence/internal/archive/backend/s3/objects"
	"github.com/odexaevidence/odexa-evidence/internal/archive/storage"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// Damage names objects, since rows mean nothing to whoever keeps the bucket.
func (r *reader) Damage() wire.Faults {
	const hint = "put the object back from a backup, or " + storage.HintEachSnapshot
	faults := slices.Concat(r.faults, r.Reader.Damage())
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, key := range slices.Sorted(maps.Keys(r.losses)) {
		faults = append(faults, storage.Damage(hint, "the object %s %s", r.fetcher.bucket.URL(key), r.losses[key])...)
	}
	return faults
}

// Inspect is the same when quick as when thorough, since listings tell it all.
func (r *reader) Inspect(depth storage.Depth) (storage.Inspection, error) {
	if depth == storage.Refusal {
		return storage.Inspection{}, nil
	}
	if err := r.readDoubtfulPacks(); err != nil {
		return storage.Inspection{}, err
	}
	var listed []objects.Object
	for _, number := range slices.Sorted(maps.Keys(r.log)) {
		listed = append(listed, r.log[number])
	}
	faults := slices.Clone(r.checkpointFaults)
	err := r.eachPack(func(p pack, stored *storedPack) {
		listed = append(listed, stored.Object)
		faults = append(faults, r.surplus(p, stored)...)
	})
	if err != nil {
		return storage.Inspection{}, err
	}
	for _, object := range listed {
		overwritten, err := r.fetcher.bucket.IsOverwritten(r.ctx, object)
		if err != nil {
			return storage.Inspection{}, err
		}
		faults = append(faults, r.tampering(object, overwritten)...)
	}
	lock, err := r.fetcher.bucket.Lock(r.ctx)
	return storage.Inspection{Faults: faults, WritesLost: len(r.faults) > 0, Lock: &lock}, err
}

// tampering names what was done to an object whose first version is still there.
func (r *reader) tampering(object objects.Object, overwritten bool) (faults wire.Faults) {
	name := r.fetcher.bucket.URL(object.Key)
	if object.Hidden {
		const hint = "find out who deleted it, and remove the delete marker"
		faults = storage.Damage(hint, "the object %s is hidden by a delete marker; its first version was read", name)
	}
	if overwritten {
		const hint = "find out who wrote it, and remove the later versions; " +
			"if they are locked, `archive copy` to a new prefix"
		faults = append(faults, storage.Damage(hint, "the object %s has been overwritten; its first version was read",
			name)...)
	}
	return faults
}

// surplus names a change to a pack that has cost no blob.
func (r *reader) surplus(p pack, stored *storedPack) wire.Faults {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !stored.exists || stored.Size == p.Size || r.spoiled[p.key()] {
		return nil
	}
	return storage.Damage(hintRestore, "the object %s %s, though all its evidence is intact",
		r.fetcher.bucket.URL(p.key()), wasChanged)
}

// eachPack goes through those that the log names. Others are left by writes that did not finish.
func (r *reader) eachPack(each func(pack, *storedPack)) error {
	seen := map[pack]bool{}
	for _, entry := range r.entries {
		for _, p := range entry.Packs {
			stored, err := r.fetcher.find(r.ctx, p)
			if err != nil {
				return err
			}
			if !seen[p] {
				each(p, stored)
			}
			seen[p] = true
		}
	}
	return nil
}

// readDoubtfulPacks notes each lost blob of the packs that the listing does not vouch for.
func (r *reader) readDoubtfulPacks() error {
	anyDoubtful := false
	err := r.eachPack(func(p pack, stored *storedPack) { anyDoubtful = anyDoubtful || !stored.isAsWritten(p) })
	if err != nil || !anyDoubtful {
		return err
	}
	return storage.Each(r.Reader, func(stub *storage.Blob) error {
		_, err := r.loadHead(stub)
		return err
	})
}
