package pairing

import (
	"encoding/json"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
)

var good = `{"version":1,"pairings":[{"id":"a","origin":"https://a.example","name":"app","sha256":"` + hash("t") + `"}]}`

func TestBadFileIsNamedAndLeftAlone(t *testing.T) {
	for content, want := range map[string]string{
		"":                                "unexpected end",
		good[:40]:                         "unexpected end",
		`{"pairings":[]}`:                 "no format version",
		`{"version":2,"pairings":{}}`:     "newer mcpbridge",
		`{"version":1,"pairings":[null]}`: "pairing 1 lacks",
	} {
		dir := t.TempDir()
		if err := os.WriteFile(fileUnder(dir), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		_, err := Open(dir)
		if err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), fileUnder(dir)) {
			t.Errorf("%s: got %v, want %q and the path", content, err, want)
		}
		if after, _ := os.ReadFile(fileUnder(dir)); string(after) != content {
			t.Errorf("%s became %s", content, after)
		}
	}
}

func TestChangeThatCannotBeSavedDoesNotHappen(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "data")
	s, err := Open(dir)
	if err != nil {
		t.Fatal(err)
	}
	token, err := s.grantLocked(Page{Origin: "https://a.example", Name: "app"})
	if err != nil {
		t.Fatal(err)
	}
	if info, err := os.Stat(fileUnder(dir)); err != nil || runtime.GOOS != "windows" && info.Mode().Perm() != 0o600 {
		t.Fatalf("got %v, %v, want a file of mode 0600", info, err)
	}

	s.path = filepath.Join(s.path, "under a file")
	request, _ := s.Ask(Page{Origin: "https://b.example", Name: "app"})
	pairing, granted := s.Find(token)
	for _, err := range []error{s.Approve(request.ID, request.Code), s.Revoke(pairing.ID)} {
		if err == nil || !strings.Contains(err.Error(), "nothing has changed") {
			t.Errorf("got %v", err)
		}
	}
	if granted.Err() != nil || len(s.Pairings()) != 1 || len(s.Requests()) != 1 {
		t.Errorf("got %v, %v and %v", granted.Err(), s.Pairings(), s.Requests())
	}
}

func TestPairingsAreLimited(t *testing.T) {
	s, _ := Open("")
	for i := range 1000 + 1 {
		if _, err := s.grantLocked(Page{Origin: "https://a.example", Name: "app"}); (err != nil) != (i == 1000) {
			t.Fatalf("pairing %d: %v", i+1, err)
		}
	}
}

func FuzzDecode(f *testing.F) {
	f.Add([]byte(good))
	f.Add([]byte("\ufeff" + good + "\r\n"))
	f.Fuzz(func(t *testing.T, content []byte) {
		records, err := decode(content)
		if err != nil {
			return
		}
		written, err := json.Marshal(file{formatVersion, records})
		if again, err2 := decode(written); err == nil && (err2 != nil || len(again) != len(records)) {
			t.Fatalf("%s was read, and then not as %s: %v", content, written, err2)
		}
	})
}
