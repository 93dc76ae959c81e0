// Goroutines that block in the middle of a call, so that most return on another thread. A nil pointer is recovered.
// build: go build -o $OUT $SRC
package main

import (
	"fmt"
	"runtime"
	"sync"
	"time"
)

//go:noinline
func t_wait(id int) int {
	time.Sleep(time.Microsecond)
	runtime.Gosched()
	return id
}

//go:noinline
func t_load(pointer *int) (value int) {
	defer func() { recover() }()
	return *pointer
}

func main() {
	runtime.GOMAXPROCS(4)
	var group sync.WaitGroup
	for id := 1; id <= 50; id++ {
		group.Add(1)
		go func(id int) {
			defer group.Done()
			for i := 0; i < 40; i++ {
				t_wait(id)
			}
		}(id)
	}
	group.Wait()
	t_load(nil)
	fmt.Println("ok")
}
