// Go passes arguments and results in its own registers.
// build: CGO_ENABLED=0 go build -o $OUT $SRC
package main

import "os"

//go:noinline
func mix(a, b, c, d, e, f, g, h, i int) (int, int) {
	return a + b + c + d + e + f + g + h + i, a - i
}

func main() {
	if sum, difference := mix(1, 2, 3, 4, 5, 6, 7, 8, 9); sum != 45 || difference != -8 {
		os.Exit(1)
	}
}
