package event

var smallNumbers = func() (all [4096]int64) {
	for n := range all {
		all[n] = int64(n)
	}
	return all
}()

// Known returns n in the form of an event's numbers. Most are small and shared,
// so nothing may be written through the pointer.
func Known(n int64) *int64 {
	if 0 <= n && n < int64(len(smallNumbers)) {
		return &smallNumbers[n]
	}
	return new(n)
}
