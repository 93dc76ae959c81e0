// Obeys "call N" as attachee.c does.
// build: CGO_ENABLED=0 go build -o $OUT $SRC
package main

import (
	"fmt"
	"os"
)

//go:noinline
func t_work(sum, i int) int {
	return sum + 1000*i
}

func main() {
	for times := 0; ; {
		fmt.Println("done")
		if _, err := fmt.Scanf("call %d\n", &times); err != nil {
			break
		}
		sum := 0
		for i := 0; i < times; i++ {
			sum = t_work(sum, i)
		}
		if sum != 500*times*(times-1) {
			os.Exit(1)
		}
	}
	fmt.Println("ok")
}
