//go:build unix

package main

import (
	"bytes"
	"cmp"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"
)

type bench struct {
	dir, binary string
	stdout      io.Writer // of the commands, or nil
}

// data returns the folder of a shape, and makes it if need be. That happens in
// another process, since a child's peak memory starts from its parent's.
func (b bench) data(shape string, reports int) string {
	dir := filepath.Join(b.dir, fmt.Sprint(shape, "-", reports))
	if _, err := os.Stat(dir); err != nil {
		partial := must(os.MkdirTemp(b.dir, "partial-"))
		show(must(os.Executable()), "-make", shape, "-reports", strconv.Itoa(reports), "-dir", partial)
		check(os.Rename(partial, dir))
	}
	return dir
}

type usage struct {
	wall, cpu time.Duration
	peakMiB   float64
}

// run measures one command in dir, which must exit with that code.
func (b bench) run(dir string, exit int, env []string, args ...string) usage {
	command := exec.Command(b.binary, args...)
	var stderr bytes.Buffer
	command.Dir, command.Env, command.Stderr = dir, append(os.Environ(), env...), &stderr
	command.Stdout = b.stdout
	start := time.Now()
	err := command.Run()
	wall, state := time.Since(start), command.ProcessState
	if state == nil || state.ExitCode() != exit {
		log.Panicf("%v in %s: %v, want exit %d\n%s", args, dir, err, exit, &stderr)
	}
	return usageOf(state, wall)
}

func usageOf(state *os.ProcessState, wall time.Duration) usage {
	peak := float64(state.SysUsage().(*syscall.Rusage).Maxrss) / 1024
	if runtime.GOOS == "darwin" { // which counts bytes, not kibibytes
		peak /= 1024
	}
	return usage{wall, state.UserTime() + state.SystemTime(), peak}
}

// median takes a measurement several times.
func median[T cmp.Ordered](runs int, measure func() T) T {
	values := make([]T, runs)
	for i := range values {
		values[i] = measure()
	}
	slices.Sort(values)
	return values[runs/2]
}

// compareCPU prints the median of a command's processor time over the floor's.
// Each run has a floor of its own, so that both meet the same load on the machine.
func (b bench) compareCPU(runs, signatures int, dir string, args ...string) {
	var last usage
	ratio := median(runs, func() float64 {
		base := floorOf(signatures)
		last = b.run(dir, 0, nil, args...)
		return last.cpu.Seconds() / base.cpu.Seconds()
	})
	fmt.Printf("%-44s %9.2f (last run: %.2f s, %.0f MiB)\n", strings.Join(args, " "), ratio,
		last.cpu.Seconds(), last.peakMiB)
}

func ownCPU() time.Duration {
	var used syscall.Rusage
	check(syscall.Getrusage(syscall.RUSAGE_SELF, &used))
	return time.Duration(used.Utime.Nano() + used.Stime.Nano())
}

// floor is the wall time of [floorOf] two signatures a report.
func floor(reports int) time.Duration { return floorOf(2 * reports).wall }

// floorOf is what crypto/ecdsa needs for that many signatures on all cores, with
// keys parsed and messages hashed beforehand.
func floorOf(signatures int) usage {
	type sample struct {
		key       *ecdsa.PublicKey
		hash      [32]byte
		signature []byte
	}
	keys := [2]*ecdsa.PrivateKey{
		must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader)), must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader)),
	}
	samples := make([]sample, 2048)
	for i := range samples {
		hash := sha256.Sum256([]byte(rand.Text()))
		samples[i] = sample{&keys[i%2].PublicKey, hash, must(ecdsa.SignASN1(rand.Reader, keys[i%2], hash[:]))}
	}
	cores := runtime.GOMAXPROCS(0)
	var all sync.WaitGroup
	start, cpuBefore := time.Now(), ownCPU()
	for range cores {
		all.Go(func() {
			for i := range signatures / cores {
				if s := &samples[i%len(samples)]; !ecdsa.VerifyASN1(s.key, s.hash[:], s.signature) {
					log.Panic("a signature of the floor does not verify")
				}
			}
		})
	}
	all.Wait()
	return usage{wall: time.Since(start), cpu: ownCPU() - cpuBefore}
}

func heading(title string, floor time.Duration) {
	fmt.Printf("\n%-44s %9s %9s %9s %8s\n", title, "seconds", "cores", "peak MiB", "x floor")
	if floor > 0 {
		fmt.Printf("%-44s %9.2f\n", "floor", floor.Seconds())
	}
}

func (u usage) print(name string, floor time.Duration) {
	fmt.Printf("%-44s %9.2f %9.2f %9.0f", name, u.wall.Seconds(), u.cpu.Seconds()/u.wall.Seconds(), u.peakMiB)
	if floor > 0 {
		fmt.Printf(" %8.2f", u.wall.Seconds()/floor.Seconds())
	}
	fmt.Println()
}
