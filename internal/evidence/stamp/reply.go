package stamp

import (
	encoding "encoding/asn1"
	"fmt"
	"strings"

	"golang.org/x/crypto/cryptobyte"
	"golang.org/x/crypto/cryptobyte/asn1"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

const (
	statusGranted         = 0
	statusGrantedWithMods = 1
)

// failures has the meaning of each bit of a PKIFailureInfo.
var failures = [...]string{
	0:  "the hash is not supported",
	2:  "the request is not permitted",
	5:  "the request is malformed",
	14: "the authority's clock is not available",
	15: "the policy is not supported",
	16: "an extension is not supported",
	17: "more information is not available",
	25: "the authority has a system failure",
}

// parseReply reads the contents of a TimeStampResp (RFC 3161, section 2.4.2).
func parseReply(reply cryptobyte.String) (*Stamp, error) {
	var info, freeText cryptobyte.String
	var status int
	var failure encoding.BitString
	ok := reply.ReadASN1(&info, asn1.SEQUENCE) &&
		info.ReadASN1Integer(&status) &&
		info.ReadOptionalASN1(&freeText, nil, asn1.SEQUENCE) &&
		(info.Empty() || info.ReadASN1BitString(&failure)) &&
		info.Empty()
	remarks, remarksOK := elements(freeText, asn1.UTF8String)
	if !ok || !remarksOK {
		return nil, malformed("reply status")
	}
	if status == statusGranted || status == statusGrantedWithMods {
		return parseBare(reply)
	}
	reasons := []string{fmt.Sprint("status ", status)}
	for bit, meaning := range failures {
		if meaning != "" && failure.At(bit) == 1 {
			reasons = append(reasons, meaning)
		}
	}
	if len(remarks) > 0 {
		reasons = append(reasons, wire.Quote(string(remarks[0])))
	}
	return nil, fmt.Errorf("is a refusal: %s", strings.Join(reasons, ", "))
}
