// Package cart has the handler.
package cart

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"strconv"
)

type item struct {
	Name  string
	Price int
}

func auditCart(items []item) (size int) {
	for _, each := range items {
		size += len(fmt.Sprintf("%+v", each))
	}
	return size
}

// ShowCart answers with JSON.
func ShowCart(answer http.ResponseWriter, _ *http.Request) {
	items := make([]item, 5000)
	for n := range items {
		items[n] = item{"item " + strconv.Itoa(n), n * 3}
	}
	if os.Getenv("AUDIT") != "" {
		auditCart(items)
	}
	json.NewEncoder(answer).Encode(items) // LINE ShowCart
}
