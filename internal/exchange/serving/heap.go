package serving

// ballast is never touched, so it takes no memory of its own.
//
//lint:ignore U1000 it only has to stay alive
var ballast []byte

// SpareCollector lets 16 MiB more garbage gather between collections. A party to the exchange keeps little and allocates
// much, so it would otherwise collect every few pages. A higher GOGC would cost more once the heap is large. It is for
// a program's main function.
func SpareCollector() { ballast = make([]byte, 16<<20) }
