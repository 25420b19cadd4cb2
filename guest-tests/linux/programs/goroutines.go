// Goroutines, collection, preemption by signal, a recovered fault and a child process.
package main

import (
	"fmt"
	"os/exec"
	"runtime"
	"time"
)

func main() {
	go func() {
		for {
		}
	}()
	results := make(chan int)
	for n := 0; n < 50; n++ {
		go func(n int) { time.Sleep(time.Millisecond); results <- len(make([]byte, n<<12)) }(n)
	}
	total := 0
	for n := 0; n < 50; n++ {
		total += <-results
	}
	runtime.GC()
	output, err := exec.Command("echo", "child").Output()
	fmt.Println(total, string(output), err)
	defer func() { fmt.Println(recover()) }()
	var nothing *int
	fmt.Println(*nothing)
}
