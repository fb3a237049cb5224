// As leak.c. At a line on standard input it stops, and writes its own heap profile to that path.
package main

import (
	"bufio"
	"fmt"
	"os"
	"runtime"
	"runtime/pprof"
	"strconv"
	"syscall"
	"time"
	"unsafe"
)

type session struct {
	earlier *session
	token   [8184]byte
}

var (
	sessions *session
	sink     []byte
)

func now() float64 {
	var at syscall.Timespec
	syscall.Syscall(syscall.SYS_CLOCK_GETTIME, 1, uintptr(unsafe.Pointer(&at)), 0)
	return float64(at.Nano()) / 1e9
}

func row() []byte { return make([]byte, 8192) }

//go:noinline
func scratch() {
	for i := 0; i < 30; i++ {
		sink = row()
	}
}

//go:noinline
func remember(keep bool) {
	if !keep {
		sessions = nil
	}
	sessions = &session{earlier: sessions}
}

func main() {
	pause, _ := strconv.Atoi(os.Args[2])
	paths := make(chan string)
	go func() {
		for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
			paths <- lines.Text()
		}
	}()
	bytes, longest, next := 0, 0.0, 0.0
	for end := now() + 120; next < end; time.Sleep(time.Duration(pause) * time.Microsecond) {
		select {
		case path := <-paths:
			runtime.GC()
			file, _ := os.Create(path + ".part")
			pprof.WriteHeapProfile(file)
			os.Rename(path+".part", path)
			<-paths
		default:
		}
		start := now()
		scratch()
		remember(os.Args[1] == "1")
		bytes += 8192
		done := now()
		if done-start > longest {
			longest = done - start
		}
		if done > next {
			fmt.Printf("%f %d %f\n", done, bytes, longest)
			next, longest = done+0.1, 0
		}
	}
}
