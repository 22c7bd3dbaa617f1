//go:build unix

package main

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"syscall"
	"time"
)

type bench struct{ dir, binary string }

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
	start := time.Now()
	err := command.Run()
	wall, state := time.Since(start), command.ProcessState
	if state == nil || state.ExitCode() != exit {
		log.Panicf("%v in %s: %v, want exit %d\n%s", args, dir, err, exit, &stderr)
	}
	peak := float64(state.SysUsage().(*syscall.Rusage).Maxrss) / 1024
	if runtime.GOOS == "darwin" { // which counts bytes, not kibibytes
		peak /= 1024
	}
	return usage{wall, state.UserTime() + state.SystemTime(), peak}
}

func (b bench) median(runs int, dir string, args ...string) time.Duration {
	times := make([]time.Duration, runs)
	for i := range times {
		times[i] = b.run(dir, 0, nil, args...).wall
	}
	slices.Sort(times)
	return times[runs/2]
}

// floor is the time that crypto/ecdsa needs for two signatures a report, with
// keys parsed and messages hashed beforehand.
func floor(reports int) time.Duration {
	type sample struct {
		key       *ecdsa.PublicKey
		hash      [32]byte
		signature []byte
	}
	keys := [2]*ecdsa.PrivateKey{must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader)), must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))}
	samples := make([]sample, 2048)
	for i := range samples {
		hash := sha256.Sum256([]byte(rand.Text()))
		samples[i] = sample{&keys[i%2].PublicKey, hash, must(ecdsa.SignASN1(rand.Reader, keys[i%2], hash[:]))}
	}
	cores := runtime.GOMAXPROCS(0)
	var all sync.WaitGroup
	start := time.Now()
	for range cores {
		all.Go(func() {
			for i := range 2 * reports / cores {
				if s := &samples[i%len(samples)]; !ecdsa.VerifyASN1(s.key, s.hash[:], s.signature) {
					log.Panic("a signature of the floor does not verify")
				}
			}
		})
	}
	all.Wait()
	return time.Since(start)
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
