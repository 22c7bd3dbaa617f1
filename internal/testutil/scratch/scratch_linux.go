package scratch

import "syscall"

// sharedMemory returns /dev/shm if it has 1 GiB free. A container's often has only 64 MiB.
func sharedMemory() string {
	const dir = "/dev/shm"
	var space syscall.Statfs_t
	if syscall.Statfs(dir, &space) != nil || space.Bavail*uint64(space.Bsize) < 1<<30 {
		return ""
	}
	return dir
}
