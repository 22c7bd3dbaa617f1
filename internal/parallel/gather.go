package parallel

// Gather waits for one value, and adds those that wait behind it, up to most. It returns nil once stop is closed.
func Gather[T any](from <-chan T, stop <-chan struct{}, most int) (batch []T) {
	select {
	case value := <-from:
		batch = append(batch, value)
	case <-stop:
		return nil
	}
	for len(batch) < most {
		select {
		case value := <-from:
			batch = append(batch, value)
		default:
			return batch
		}
	}
	return batch
}
