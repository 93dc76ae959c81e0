// For each number on a line: goroutines that are preempted and whose stacks move, C, a recovered fault, and garbage.
package main

// static int triple(int x) { return 3 * x; }
import "C"
import (
	"fmt"
	"os"
	"runtime"
)

func descend(depth int) int {
	if depth == 0 {
		return int(C.triple(5))
	}
	return len(fmt.Sprint(depth)) + descend(depth-1)
}

func load(pointer *int) (value int) {
	defer func() { recover() }()
	return *pointer
}

func main() {
	for n := 0; ; {
		if _, err := fmt.Scanln(&n); err != nil {
			os.Exit(3)
		}
		results, sum := make(chan int), 0
		for i := 0; i < 20; i++ {
			go func(depth int) { results <- descend(depth) + load(nil) }(n*200 + i)
		}
		runtime.GC()
		for i := 0; i < 20; i++ {
			sum += <-results
		}
		fmt.Println(sum)
	}
}
