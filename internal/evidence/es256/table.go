package es256

import (
	"crypto/elliptic"
	"encoding/binary"
	"math/big"
	"slices"

	"filippo.io/nistec"
)

// The code in this file runs in variable time. It must only ever see public
// keys, messages and signatures.

var order = elliptic.P256().Params().N

// A scalar is written in base 1024, with digits from -511 to 512.
const (
	digitBits = 10
	radix     = 1 << digitBits
	places    = 256/digitBits + 1 // the last has room for a carry
)

// table holds [digit × radix^place]Q at [place][digit-1], so that multiplying
// the key Q takes one addition a place and no doubling.
type table [places][radix / 2]nistec.P256Point

// newTable returns nil for a point that is not on the curve.
func newTable(key Point) *table {
	base, err := nistec.NewP256Point().SetBytes(key.uncompressed())
	if err != nil {
		return nil
	}
	t := new(table)
	for place := range t {
		row := &t[place]
		row[0].Set(base)
		for digit := 1; digit < len(row); digit++ {
			row[digit].Add(&row[digit-1], base)
		}
		base.Double(&row[len(row)-1])
	}
	return t
}

type tableCheck struct {
	table     *table
	hash      [32]byte
	signature Signature
}

// verifyWithTables is ECDSA verification (FIPS 186-5, 6.4.2) with one modular
// inversion for the whole batch. Each signature still gets its own verdict.
func verifyWithTables(batch []tableCheck) []bool {
	if len(batch) == 0 {
		return nil
	}
	type scalars struct {
		position int
		r, s     big.Int
		before   big.Int // the product of every earlier s
	}
	var scratch, quotient big.Int
	multiply := func(z, x, y *big.Int) *big.Int {
		quotient.QuoRem(scratch.Mul(x, y), order, z)
		return z
	}

	// An s that is out of range may have no inverse, and would spoil the rest.
	inRange := make([]scalars, 0, len(batch))
	product := big.NewInt(1)
	for i := range batch {
		inRange = append(inRange, scalars{position: i})
		next := &inRange[len(inRange)-1]
		next.r.SetBytes(batch[i].signature[:32])
		next.s.SetBytes(batch[i].signature[32:])
		if !isScalar(&next.r) || !isScalar(&next.s) {
			inRange = inRange[:len(inRange)-1]
			continue
		}
		next.before.Set(product)
		multiply(product, product, &next.s)
	}

	valid := make([]bool, len(batch))
	inverse := product.ModInverse(product, order)
	var w, u, x big.Int
	var u1, u2 [32]byte
	for i := len(inRange) - 1; i >= 0; i-- {
		next := &inRange[i]
		check := &batch[next.position]
		multiply(&w, inverse, &next.before)
		multiply(inverse, inverse, &next.s)
		multiply(&u, u.SetBytes(check.hash[:]), &w).FillBytes(u1[:])
		multiply(&u, &next.r, &w).FillBytes(u2[:])
		if affineX, ok := check.table.combine(&u1, &u2); ok {
			valid[next.position] = x.Mod(x.SetBytes(affineX), order).Cmp(&next.r) == 0
		}
	}
	return valid
}

func isScalar(n *big.Int) bool { return n.Sign() > 0 && n.Cmp(order) < 0 }

// combine returns the x coordinate of [u1]G + [u2]Q, unless that is infinity.
func (t *table) combine(u1, u2 *[32]byte) ([]byte, bool) {
	sum, err := nistec.NewP256Point().ScalarBaseMult(u1[:])
	if err != nil {
		return nil, false
	}
	// Copying the terms out first lets their cache misses overlap.
	var terms [places]nistec.P256Point
	digits := digitsOf(u2)
	for place, digit := range digits {
		if digit != 0 {
			terms[place].Set(&t[place][max(digit, -digit)-1])
		}
	}
	for place, digit := range digits {
		term := &terms[place]
		if digit < 0 {
			term.Negate(term)
		}
		if digit != 0 {
			sum.Add(sum, term)
		}
	}
	x, err := sum.BytesX()
	return x, err == nil
}

// digitsOf takes a big-endian scalar, and returns its lowest digit first.
func digitsOf(scalar *[32]byte) (digits [places]int) {
	var littleEndian [len(scalar) + 2]byte
	copy(littleEndian[:], scalar[:])
	slices.Reverse(littleEndian[:len(scalar)])
	carry := 0
	for place := range digits {
		// A digit starts at an even bit, so two bytes hold it.
		start := place * digitBits
		twoBytes := int(binary.LittleEndian.Uint16(littleEndian[start/8:]))
		digit := twoBytes>>(start%8)%radix + carry
		carry = 0
		if digit > radix/2 {
			digit -= radix
			carry = 1
		}
		digits[place] = digit
	}
	return digits
}
