//go:build !linux

package scratch

func sharedMemory() string { return "" }
