// Goroutines that are suspended within their calls, change threads, and outgrow their stacks.
// build: CGO_ENABLED=0 go build -o $OUT $SRC
package main

import (
	"runtime"
	"sync"
)

//go:noinline
func grow(depth int) int {
	var ballast [200]int
	if depth == 0 {
		return 0
	}
	ballast[depth] = depth
	return grow(depth-1) + ballast[depth/2]
}

//go:noinline
func step(round int) {
	runtime.Gosched()
	grow(20 * round)
}

//go:noinline
func task() {
	for round := 0; round < 5; round++ {
		step(round)
	}
}

func main() {
	var group sync.WaitGroup
	for i := 0; i < 20; i++ {
		group.Add(1)
		go func() {
			defer group.Done()
			task()
		}()
	}
	group.Wait()
}
