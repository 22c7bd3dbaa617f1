package shipment

import (
	"fmt"
	"io"
	"strconv"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/container"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// Writer writes a shipment's snapshots. The statement comes first in the file and covers
// them all, so they go to a body of their own, in frames that [Writer.Finish] puts behind it.
type Writer struct {
	body   io.ReadWriteSeeker
	packer *container.Writer
	tally  Tally
}

// NewWriter takes an empty file for the body.
func NewWriter(body io.ReadWriteSeeker) (*Writer, error) {
	packer, err := container.NewWriter(body)
	return &Writer{body: body, packer: packer}, err
}

// Members is a snapshot's members, by their place in its manifest.
type Members interface {
	// Skipped is the start of a member that Content leaves out. It must be the base's member.
	Skipped(index int) wire.Listed
	Content(index int) ([]byte, error)
}

// Snapshot is a verified snapshot to be shipped.
type Snapshot struct {
	ID       wire.Digest
	Token    string // manifest.jws
	Manifest *wire.Manifest
	Members  Members
	// BaseFiles are the members of the last one that was shipped of the agreement. Base is its id, or nil
	// if this one is to go whole.
	Base      *wire.Digest
	BaseFiles []wire.Listed
}

// Add writes what a snapshot has beyond its base. It reports whether the snapshot
// extends BaseFiles, as it does unless the store has lost or changed a row.
func (w *Writer) Add(s Snapshot) (extends bool, err error) {
	line := Line{s.ID, NoBase}
	if s.Base != nil {
		line.Base = s.Base.String()
	}
	w.tally.Add(line)
	folder := strconv.FormatInt(int64(w.tally.count), 10) + "/"
	if s.Base != nil {
		if err := w.packer.Add(folder+basePath, []byte(line.Base)); err != nil {
			return false, err
		}
	}
	if err := w.packer.Add(folder+wire.ManifestPath, []byte(s.Token)); err != nil {
		return false, err
	}
	unmatched := make(map[string]wire.Listed, len(s.BaseFiles))
	for _, listed := range s.BaseFiles {
		unmatched[listed.Path] = listed
	}
	for index, listed := range s.Manifest.Members {
		old := unmatched[listed.Path]
		if old == listed && s.Base != nil {
			delete(unmatched, listed.Path)
			continue
		}
		data, isTail, err := beyond(old, s.Members, index)
		if err == nil && isTail && s.Base == nil {
			data, err = s.Members.Content(index)
		}
		if err != nil {
			return false, err
		}
		if isTail || old == listed {
			delete(unmatched, listed.Path)
		}
		if err := w.packer.Add(folder+listed.Path, data); err != nil {
			return false, err
		}
	}
	for _, listed := range unmatched {
		if listed.IsHistory() {
			return false, nil
		}
	}
	return true, nil
}

// beyond returns what a member has after the base's, or the whole of one that does not start with that.
func beyond(old wire.Listed, members Members, index int) (data []byte, isTail bool, err error) {
	data, err = members.Content(index)
	switch skipped := members.Skipped(index); {
	case err != nil:
		return nil, false, err
	case skipped.Bytes > 0 && skipped != old:
		return nil, false, fmt.Errorf("%s was read from the middle; please report this", skipped.Path)
	case skipped.Bytes > 0:
		return data, true, nil
	case 0 < old.Bytes && int(old.Bytes) < len(data) && wire.DigestOf(data[:old.Bytes]) == old.Digest:
		return data[old.Bytes:], true, nil
	}
	return data, false, nil
}

// Describe fills in what a statement says of the snapshots.
func (w *Writer) Describe(statement *wire.Shipment) {
	statement.Snapshots, statement.SnapshotsDigest = w.tally.count, w.tally.digest()
}

// Finish writes the whole shipment.
func (w *Writer) Finish(out io.Writer, statement *wire.Signed[wire.Shipment], authority *wire.Revision) error {
	if err := w.packer.Close(); err != nil {
		return err
	}
	start, err := container.NewWriter(out)
	if err != nil {
		return err
	}
	if err := start.Add(wire.ShipmentPath, []byte(statement.Token)); err != nil {
		return err
	}
	if err := start.Add(wire.AuthoritySection.Path(int(authority.Body.Revision)), authority.Bytes); err != nil {
		return err
	}
	if err := start.Pause(); err != nil {
		return err
	}
	if _, err := w.body.Seek(0, io.SeekStart); err != nil {
		return err
	}
	_, err = io.Copy(out, w.body)
	return err
}
