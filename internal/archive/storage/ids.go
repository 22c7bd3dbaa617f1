package storage

// IDSet is a set of ids that takes a bit for each. The zero value is empty.
type IDSet struct {
	words map[int64]uint64
	count int64
}

// Has reports whether an id is in the set.
func (s *IDSet) Has(id int64) bool { return s.words[id>>6]&(1<<(id&63)) != 0 }

// Add adds an id, and reports whether it is new.
func (s *IDSet) Add(id int64) bool {
	if s.Has(id) {
		return false
	}
	if s.words == nil {
		s.words = map[int64]uint64{}
	}
	s.words[id>>6] |= 1 << (id & 63)
	s.count++
	return true
}

// Len returns the number of ids.
func (s *IDSet) Len() int64 { return s.count }
