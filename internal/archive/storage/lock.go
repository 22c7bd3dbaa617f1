package storage

// Lock is the Object Lock that a bucket puts on each new object. The zero value is none.
type Lock struct {
	Mode        string
	Days, Years int
}
