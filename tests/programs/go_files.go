// Reads and writes files from several goroutines.
// build: CGO_ENABLED=0 go build -o $OUT $SRC
package main

import (
	"fmt"
	"os"
	"sync"
)

func main() {
	var group sync.WaitGroup
	for i := 0; i < 8; i++ {
		group.Add(1)
		go func(name string) {
			defer group.Done()
			for round := 0; round < 50; round++ {
				os.WriteFile(name, []byte(name), 0o600)
				if text, _ := os.ReadFile(name); string(text) != name {
					panic(name)
				}
				os.Remove(name)
			}
		}(fmt.Sprintf("%s/file%d", os.Args[1], i))
	}
	group.Wait()
	fmt.Println("ok")
}
