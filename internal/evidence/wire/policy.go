package wire

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

const maxDepth = 32

// Policy is the part of a policy that evidence depends on. The policy is the
// one open object: its other members are free.
type Policy struct {
	ProtocolVersion Version `json:"protocol_version"`
	Origin          Origin  `json:"origin"`
	PolicyID        ID      `json:"policy_id"`
	Revision        Int     `json:"revision"`
}

// ParsePolicy checks the whole text as JSON, and decodes the fixed members.
func ParsePolicy(data []byte) (*Doc[Policy], error) {
	if err := scan(data, func(d *jsontext.Decoder) error { return d.SkipValue() }); err != nil {
		return nil, err
	}
	for d := jsontext.NewDecoder(bytes.NewBuffer(data)); ; {
		if _, err := d.ReadToken(); err == io.EOF {
			break
		} else if err != nil {
			return nil, locate(d, err, "")
		}
		if d.StackDepth() > maxDepth {
			return nil, locate(d, fmt.Errorf("is nested more than %d deep", maxDepth), "")
		}
	}
	var fixed struct {
		ProtocolVersion jsontext.Value `json:"protocol_version,omitzero"`
		Origin          jsontext.Value `json:"origin,omitzero"`
		PolicyID        jsontext.Value `json:"policy_id,omitzero"`
		Revision        jsontext.Value `json:"revision,omitzero"`
	}
	if json.Unmarshal(data, &fixed) != nil {
		return nil, errors.New("the JSON must be an object")
	}
	policy, err := Decode[Policy](Encode(fixed))
	if err != nil {
		return nil, err
	}
	return &Doc[Policy]{Body: *policy, Bytes: data, Digest: DigestOf(data)}, nil
}
