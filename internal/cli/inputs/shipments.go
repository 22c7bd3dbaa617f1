package inputs

import (
	"github.com/odexaevidence/odexa-evidence/internal/archive/inbox"
	"github.com/odexaevidence/odexa-evidence/internal/cli/cmdutil"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/container"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/shipment"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// Split tells shipments from bundles. It goes by the name, or by the first entry of what has
// neither kind of name. Of several pipes it takes none for a shipment, since one writer may serve them in turn.
func (k *Checker) Split(operands []Operand) (bundles, shipments []Operand) {
	for _, next := range operands {
		if k.isShipment(next, len(operands) == 1) {
			shipments = append(shipments, next)
		} else {
			bundles = append(bundles, next)
		}
	}
	return bundles, shipments
}

// IsShipment is [Checker.Split] for one file that is no stream.
func IsShipment(c *cmdutil.Call, path string) bool {
	return (&Checker{Call: c}).isShipment(Operand{Name: path}, true)
}

func (k *Checker) isShipment(operand Operand, isAlone bool) bool {
	switch name := operand.Name; {
	case operand.Err != nil:
		return false
	case inbox.IsEvidenceName(name):
		return shipment.IsName(name)
	case inbox.IsFolder(name), inbox.IsPipe(name) && !isAlone:
		return false
	}
	return k.sniff(operand.Name)
}

// sniff reports whether a file starts as a shipment does. It leaves any error for whoever reads the file.
func (k *Checker) sniff(name string) bool {
	src, err := k.Open(name)
	if err != nil {
		return false
	}
	first := &sniffed{Source: src}
	first.path, first.size, first.err = src.Next()
	if IsStream(name) {
		k.sniffed[name] = first
	} else {
		src.Close()
	}
	return first.err == nil && first.path == wire.ShipmentPath
}

// sniffed gives the first entry of a stream again.
type sniffed struct {
	container.Source
	path     string
	size     int64
	err      error
	repeated bool
}

func (s *sniffed) Next() (path string, size int64, err error) {
	if s.repeated {
		return s.Source.Next()
	}
	s.repeated = true
	return s.path, s.size, s.err
}
