package es256

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"fmt"
	"math/big"
	"math/rand/v2"
	"slices"
	"testing"

	"filippo.io/nistec"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// arithmetic makes signatures from a seeded nonce, which crypto/ecdsa will not.
type arithmetic struct{ random *rand.ChaCha8 }

func seeded() arithmetic { return arithmetic{rand.NewChaCha8([32]byte{1})} }

func (a arithmetic) scalar() *big.Int {
	var raw [32]byte
	a.random.Read(raw[:])
	return mod(new(big.Int).SetBytes(raw[:]))
}

func mod(n *big.Int) *big.Int           { return new(big.Int).Mod(n, order) }
func mul(x, y *big.Int) *big.Int        { return mod(new(big.Int).Mul(x, y)) }
func add(x, y *big.Int) *big.Int        { return new(big.Int).Add(x, y) }
func neg(n *big.Int) *big.Int           { return mod(new(big.Int).Neg(n)) }
func inv(n *big.Int) *big.Int           { return new(big.Int).ModInverse(n, order) }
func bytesOf(n *big.Int) [32]byte       { return [32]byte(n.FillBytes(make([]byte, 32))) }
func pointOf(p *nistec.P256Point) Point { return Point(p.Bytes()[1:]) }

func times(n *big.Int, p *nistec.P256Point) *nistec.P256Point {
	scalar := bytesOf(n)
	return must(nistec.NewP256Point().ScalarMult(p, scalar[:]))
}

func timesG(n *big.Int) *nistec.P256Point { return times(n, nistec.NewP256Point().SetGenerator()) }

func xOf(p *nistec.P256Point) *big.Int { return new(big.Int).SetBytes(must(p.BytesX())) }

type sample struct {
	name    string
	key     Point
	z, r, s *big.Int
	valid   bool
}

func (a arithmetic) sign(d, z *big.Int) sample {
	k := a.scalar()
	r := mod(xOf(timesG(k)))
	return sample{"valid", pointOf(timesG(d)), z, r, mul(inv(k), add(z, mul(r, d))), true}
}

var tablesMade = map[Point]*table{}

// compare requires the table, crypto/ecdsa and each sample's own claim to agree.
func compare(t *testing.T, samples []sample) {
	t.Helper()
	batch := make([]tableCheck, len(samples))
	for i, s := range samples {
		if tablesMade[s.key] == nil {
			tablesMade[s.key] = newTable(s.key)
		}
		r, sBytes := bytesOf(s.r), bytesOf(s.s)
		batch[i] = tableCheck{tablesMade[s.key], bytesOf(s.z), Signature(append(r[:], sBytes[:]...))}
	}
	for i, got := range verifyWithTables(batch) {
		s := samples[i]
		if want := ecdsa.Verify(must(s.key.PublicKey()), batch[i].hash[:], s.r, s.s); got != want || got != s.valid {
			t.Errorf("%s at %d: table %v, crypto/ecdsa %v, expected %v (z %x r %x s %x)", s.name, i, got, want, s.valid, s.z, s.r, s.s)
		}
	}
}

func TestTableAgreesWithStandardLibrary(t *testing.T) {
	a := seeded()
	one, largest := big.NewInt(1), new(big.Int).Sub(new(big.Int).Lsh(big.NewInt(1), 256), big.NewInt(1))
	flip := func(n *big.Int) *big.Int {
		return new(big.Int).Xor(n, new(big.Int).Lsh(one, uint(a.random.Uint64()%256)))
	}
	rounds := 100
	if testing.Short() {
		rounds = 10
	}
	var samples []sample
	for _, d := range []*big.Int{one, big.NewInt(2), neg(one), a.scalar()} {
		for _, z := range []*big.Int{new(big.Int), order, largest} {
			samples = append(samples, a.sign(d, z))
		}
		for range rounds {
			v := a.sign(d, a.scalar())
			samples = append(samples, v,
				sample{"the other s", v.key, v.z, v.r, neg(v.s), true},
				sample{"altered hash", v.key, flip(v.z), v.r, v.s, false},
				sample{"altered r", v.key, v.z, flip(v.r), v.s, false},
				sample{"altered s", v.key, v.z, v.r, flip(v.s), false},
				sample{"another key", pointOf(timesG(big.NewInt(3))), v.z, v.r, v.s, false})
		}
		v := a.sign(d, a.scalar())
		for _, bad := range []*big.Int{new(big.Int), order, add(order, one), largest} {
			samples = append(samples, sample{"r out of range", v.key, v.z, bad, v.s, false},
				sample{"s out of range", v.key, v.z, v.r, bad, false}, sample{"both out of range", v.key, v.z, bad, bad, false})
		}
		// With s = 1 the signature is valid, and s + n fits in 32 bytes.
		k := a.scalar()
		r := mod(xOf(timesG(k)))
		z := mod(add(k, neg(mul(r, d))))
		samples = append(samples, sample{"s is 1", v.key, z, r, one, true}, sample{"s plus n", v.key, z, r, add(order, one), false})

		// z = −rd makes u1·G + u2·Q the point at infinity.
		samples = append(samples, sample{"sum at infinity", v.key, neg(mul(v.r, d)), v.r, v.s, false})

		// The first addition is of u2's lowest digit. Making u1·G equal to that
		// entry, or its negative, doubles or passes through infinity midway.
		for name, sign := range map[string]*big.Int{"doubling": one, "infinity midway": neg(one)} {
			for _, u2 := range []*big.Int{big.NewInt(77), big.NewInt(77 + 5*radix)} {
				u1 := mul(sign, mul(big.NewInt(77), d))
				if total := mod(add(u1, mul(u2, d))); total.Sign() != 0 {
					r := mod(xOf(timesG(total)))
					s := mul(r, inv(u2))
					samples = append(samples, sample{name, v.key, mul(u1, s), r, s, true})
				}
			}
		}
	}
	compare(t, samples)
}

func TestTableAtTheEdgesOfEachDigit(t *testing.T) {
	a := seeded()
	d := a.scalar()
	scalars := []*big.Int{neg(big.NewInt(1))}
	for _, digit := range []int64{1, radix/2 - 1, radix / 2, radix/2 + 1, radix - 1} {
		repeated := new(big.Int)
		for place := range uint(places) {
			alone := new(big.Int).Lsh(big.NewInt(digit), place*digitBits)
			repeated = add(repeated, alone)
			scalars = append(scalars, mod(alone), mod(repeated))
		}
	}
	var samples []sample
	for _, u2 := range scalars {
		u1 := a.scalar()
		r := mod(xOf(timesG(mod(add(u1, mul(u2, d))))))
		s := mul(r, inv(u2))
		samples = append(samples, sample{fmt.Sprintf("u2 is %x", u2), pointOf(timesG(d)), mul(u1, s), r, s, true})
	}
	compare(t, samples)
}

func TestTableReducesAnXAboveTheOrder(t *testing.T) {
	a := seeded()
	for x := add(order, big.NewInt(1)); ; x = add(x, big.NewInt(1)) {
		encoded := bytesOf(x)
		R, err := nistec.NewP256Point().SetBytes(append([]byte{2}, encoded[:]...))
		if err != nil {
			continue
		}
		// The key that makes (r, s) valid is (sR − zG) / r.
		r, s, z := mod(x), a.scalar(), a.scalar()
		key := pointOf(times(inv(r), nistec.NewP256Point().Add(times(s, R), timesG(neg(z)))))
		compare(t, []sample{{"R.x above n", key, z, r, s, true}, {"r not reduced", key, z, x, s, false}})
		return
	}
}

func TestOneBadSignatureAtEachPositionOfABatch(t *testing.T) {
	a := seeded()
	keys := []*big.Int{a.scalar(), a.scalar()}
	good := make([]sample, 24)
	for i := range good {
		good[i] = a.sign(keys[i%2], a.scalar())
	}
	for position := range good {
		for _, s := range []*big.Int{a.scalar(), new(big.Int), order} {
			batch := slices.Clone(good)
			batch[position].name, batch[position].s, batch[position].valid = "bad s", s, false
			compare(t, batch)
		}
	}
}

func signedCheck(d int64) Check {
	scalar := bytesOf(big.NewInt(d))
	key := must(ecdsa.ParseRawPrivateKey(elliptic.P256(), scalar[:]))
	input := fmt.Append(nil, "input ", d)
	return Check{Key: must(PointOf(&key.PublicKey)), Input: string(input), Signature: must(Sign(key, input))}
}

func TestOnlyBusyKeysGetTables(t *testing.T) {
	for _, reference := range []bool{false, true} {
		c := Checker{Reference: reference}
		for d := range int64(maxTables + 2) {
			good := signedCheck(d + 1)
			for range tableAfter {
				if c.tableFor(good.Key) != nil {
					t.Fatal("a key got a table before it was busy")
				}
			}
			bad := good
			bad.Input = "other"
			c.Verify([]*Check{&good, &bad})
			if !good.Valid || bad.Valid {
				t.Errorf("key %d: good %v, bad %v", d+1, good.Valid, bad.Valid)
			}
		}
		if want := map[bool]int{false: maxTables, true: 0}[reference]; len(c.tables) != want {
			t.Errorf("reference %v: %d tables, want %d", reference, len(c.tables), want)
		}
	}
}

func TestOtherCurvesAndPointsAreRefused(t *testing.T) {
	if _, err := Sign(must(ecdsa.GenerateKey(elliptic.P384(), seeded().random)), nil); err == nil {
		t.Error("a P-384 key signed")
	}
	check := signedCheck(1)
	check.Key[63] ^= 1
	if Verify(check.Key, []byte(check.Input), check.Signature) || newTable(check.Key) != nil {
		t.Error("a point off the curve was taken for a key")
	}
}

func BenchmarkVerify(b *testing.B) {
	for name, reference := range map[string]bool{"standard": true, "table": false} {
		b.Run(name, func(b *testing.B) {
			c := Checker{Reference: reference}
			batch := make([]*Check, 256)
			for i := range batch {
				batch[i] = new(signedCheck(1 + int64(i%2)))
			}
			for range tableAfter/64 + 1 {
				c.Verify(batch)
			}
			for b.Loop() {
				c.Verify(batch)
			}
			b.ReportMetric(float64(b.Elapsed().Microseconds())/float64(b.N*len(batch)), "µs/signature")
		})
	}
}
