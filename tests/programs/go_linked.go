// A program, or a library, with C in it. The tests link it in each way that Go can.
package main

// static int triple(int x) { return 3 * x; }
import "C"
import "fmt"

//go:noinline
func t_step(number int) int {
	return len(fmt.Sprint(number)) + int(C.triple(C.int(number)))
}

//export run
func run() {
	sum := 0
	for number := 0; number < 100; number++ {
		sum += t_step(number)
	}
	fmt.Println("sum", sum)
}

func main() {
	run()
}
