// Go's library at work in one goroutine, whose stack must grow.
// build: go build -o $OUT $SRC
package main

import (
	"fmt"
	"regexp"
	"sort"
	"strconv"
	"strings"
)

func main() {
	words := regexp.MustCompile(`((((((((([a-z]+)))))))))|\d+`).FindAllString("pear 12 fig 7 apple", -1)
	sort.Strings(words)
	number, _ := strconv.ParseFloat(words[0], 64)
	fmt.Println(strings.Join(words, ","), strconv.FormatFloat(number/7, 'g', -1, 64))
}
