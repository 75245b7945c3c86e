package main

import (
	"encoding/json"
	"net/http"
)

const maxBody = 1 << 20

// readJSON reads a request's body into value. If it cannot, it answers the request and returns false.
func readJSON(w http.ResponseWriter, r *http.Request, value any) bool {
	if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxBody)).Decode(value); err != nil {
		http.Error(w, "The request must be JSON of at most 1 MiB.", http.StatusBadRequest)
		return false
	}
	return true
}

func writeJSON(w http.ResponseWriter, value any) {
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(value) // It fails only if the page has gone.
}
