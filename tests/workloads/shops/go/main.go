// A server on the port that its argument gives. With AUDIT set, it has a regression.
package main

import (
	"log"
	"net/http"
	"os"

	"shop/cart"
)

func main() {
	http.HandleFunc("/cart", cart.ShowCart)
	log.Fatal(http.ListenAndServe("127.0.0.1:"+os.Args[1], nil))
}
