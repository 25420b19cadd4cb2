// Go's runtime turns a fault into a panic, through its vectored exception handler.
package main

import "fmt"

func main() {
	defer func() { fmt.Println("recovered:", recover()) }()
	fmt.Println("Hello, world!")
	var missing *int
	fmt.Println(*missing)
}
