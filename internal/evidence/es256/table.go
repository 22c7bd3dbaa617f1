package es256

import (
	"crypto/elliptic"
	"math/big"

	"filippo.io/nistec"
)

// The code in this file runs in variable time. It must only ever see public
// keys, messages and signatures.

var order = elliptic.P256().Params().N

// table holds [digit × 256^place]Q at [place][digit-1], so that multiplying
// the key Q takes 32 additions and no doubling.
type table [32][255]nistec.P256Point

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
		base.Add(&row[len(row)-1], base)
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
	var terms [len(t)]nistec.P256Point
	count := 0
	for place := range t {
		if digit := u2[len(u2)-1-place]; digit != 0 {
			terms[count].Set(&t[place][digit-1])
			count++
		}
	}
	for i := range count {
		sum.Add(sum, &terms[i])
	}
	x, err := sum.BytesX()
	return x, err == nil
}
