package stamp

import (
	"bytes"
	"crypto"
	"errors"
	"math/big"
	"regexp"
	"time"

	"golang.org/x/crypto/cryptobyte"
	"golang.org/x/crypto/cryptobyte/asn1"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

const (
	oidSignedData = "1.2.840.113549.1.7.2"
	oidTSTInfo    = "1.2.840.113549.1.9.16.1.4"
)

var errNotTimestamp = errors.New("is signed data of another kind than a timestamp")

// token is a TimeStampToken: a TSTInfo inside CMS signed data (RFC 5652).
type token struct {
	der          []byte
	content      cryptobyte.String // the TSTInfo
	certificates cryptobyte.String
	signer       *signer

	imprintHash crypto.Hash
	imprint     cryptobyte.String
	time        time.Time // as stated
	latest      wire.Time // with the accuracy added, rounded up
	nonce       *big.Int  // nil if it has none
}

func (t *token) isOver(sha256Digest []byte) bool {
	return t.imprintHash == crypto.SHA256 && bytes.Equal(t.imprint, sha256Digest)
}

func parseToken(der []byte) (*token, error) {
	t := &token{der: der}
	var outerType, innerType string
	var wrapper, signedData, algorithms, encapsulated, content, signers cryptobyte.String
	contentInfo, ok := whole(der, asn1.SEQUENCE)
	ok = ok && readOID(&contentInfo, &outerType) &&
		contentInfo.ReadASN1(&wrapper, field(0)) && contentInfo.Empty() &&
		wrapper.ReadASN1(&signedData, asn1.SEQUENCE) && wrapper.Empty() &&
		readVersion(&signedData, 1, 3, 4, 5) &&
		signedData.ReadASN1(&algorithms, asn1.SET) && isAlgorithmList(algorithms) &&
		signedData.ReadASN1(&encapsulated, asn1.SEQUENCE) &&
		signedData.ReadOptionalASN1(&t.certificates, nil, field(0)) &&
		signedData.SkipOptionalASN1(field(1)) && // revocation lists
		signedData.ReadASN1(&signers, asn1.SET) && signedData.Empty() &&
		readOID(&encapsulated, &innerType) &&
		encapsulated.ReadASN1(&content, field(0)) && encapsulated.Empty() &&
		content.ReadASN1(&t.content, asn1.OCTET_STRING) && content.Empty()
	if !ok {
		return nil, malformed("token")
	}
	if outerType != oidSignedData || innerType != oidTSTInfo {
		return nil, errNotTimestamp
	}
	if err := t.parseInfo(); err != nil {
		return nil, err
	}
	signerInfo, ok := whole(signers, asn1.SEQUENCE)
	if !ok {
		return nil, errors.New("does not have exactly one signature")
	}
	var err error
	t.signer, err = parseSigner(signerInfo)
	if err != nil {
		return nil, err
	}
	return t, nil
}

// parseInfo reads the TSTInfo (RFC 3161, section 2.4.2).
func (t *token) parseInfo() error {
	var imprint, stated, accuracy cryptobyte.String
	var hash algorithm
	info, ok := whole(t.content, asn1.SEQUENCE)
	ok = ok && readVersion(&info, 1) &&
		info.SkipASN1(asn1.OBJECT_IDENTIFIER) && // policy
		info.ReadASN1(&imprint, asn1.SEQUENCE) &&
		hash.read(&imprint, asn1.SEQUENCE) &&
		imprint.ReadASN1(&t.imprint, asn1.OCTET_STRING) && imprint.Empty() &&
		info.SkipASN1(asn1.INTEGER) && // serial number
		info.ReadASN1(&stated, asn1.GeneralizedTime) &&
		info.ReadOptionalASN1(&accuracy, nil, asn1.SEQUENCE) &&
		info.SkipOptionalASN1(asn1.BOOLEAN) && // ordering
		t.readNonce(&info) &&
		info.SkipOptionalASN1(field(0)) && // the authority's name, a hint only
		info.SkipOptionalASN1(field(1)) && // extensions
		info.Empty()
	if !ok {
		return malformed("timestamp")
	}
	var err error
	t.imprintHash, err = hash.strongHash("imprint")
	if err != nil {
		return err
	}
	if len(t.imprint) != t.imprintHash.Size() {
		return malformed("imprint")
	}
	return t.parseTime(string(stated), accuracy)
}

func (t *token) readNonce(info *cryptobyte.String) bool {
	if !info.PeekASN1Tag(asn1.INTEGER) {
		return true
	}
	t.nonce = new(big.Int)
	return info.ReadASN1Integer(t.nonce)
}

var derTime = regexp.MustCompile(`^\d{14}(\.\d*[1-9])?Z$`)

// lastSecond is the end of the year 9999, after which no time can be written.
const lastSecond = 253402300799

func (t *token) parseTime(stated string, accuracy cryptobyte.String) error {
	var err error
	t.time, err = time.Parse("20060102150405Z", stated)
	if err != nil || !derTime.MatchString(stated) || t.time.Unix() < 0 {
		return malformed("time")
	}
	var seconds, millis, micros int64
	ok := readAccuracy(&accuracy, asn1.INTEGER, lastSecond, &seconds) &&
		readAccuracy(&accuracy, primitiveField(0), 999, &millis) &&
		readAccuracy(&accuracy, primitiveField(1), 999, &micros) &&
		accuracy.Empty()
	if !ok {
		return malformed("accuracy")
	}
	latest := t.time.Add(time.Duration(millis)*time.Millisecond + time.Duration(micros)*time.Microsecond)
	seconds += latest.Unix()
	finerThanNanoseconds := len(stated) > len("20060102150405.999999999Z")
	if latest.Nanosecond() > 0 || finerThanNanoseconds {
		seconds++
	}
	if seconds > lastSecond {
		return malformed("time")
	}
	t.latest = wire.Time(seconds)
	return nil
}

func readAccuracy(from *cryptobyte.String, tag asn1.Tag, most int64, part *int64) bool {
	if !from.PeekASN1Tag(tag) {
		return true
	}
	return from.ReadASN1Int64WithTag(part, tag) && 0 <= *part && *part <= most
}
