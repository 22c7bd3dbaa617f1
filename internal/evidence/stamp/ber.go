package stamp

import "errors"

var errBER = errors.New("is encoded in BER, and only DER can be checked; re-encode a saved reply with " +
	"`openssl ts -reply -in OLD -out NEW`, adding `-token_in -token_out` for a token, or use an authority that sends DER")

// isBER reports whether data has a form that BER allows and DER does not: an
// indefinite length, a length with needless bytes, or a string in pieces.
func isBER(data []byte) bool {
	const sequence, octetsInPieces, constructed, longForm = 0x30, 0x24, 0x20, 0x80
	if len(data) == 0 || data[0] != sequence {
		return false
	}
	for len(data) >= 2 {
		tag, length := data[0], uint64(data[1])
		data = data[2:]
		if tag == octetsInPieces || length == longForm {
			return tag&constructed != 0
		}
		padded := false
		if length > longForm {
			size := int(length - longForm)
			if size > 4 || size > len(data) {
				return false
			}
			length = 0
			for _, b := range data[:size] {
				length = length<<8 | uint64(b)
			}
			padded = data[0] == 0 || length < longForm
			data = data[size:]
		}
		if length > uint64(len(data)) {
			return false
		}
		if padded {
			return true
		}
		// A constructed element is followed by its first part.
		if tag&constructed == 0 {
			data = data[length:]
		}
	}
	return false
}
