package tokenfile_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/mcpbridge/mcpbridge/internal/base/tokenfile"
	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

func TestTokenIsMadeOncePrivatelyAndGoesOnlyToLoopback(t *testing.T) {
	t.Setenv(tokenfile.Variable, "")
	dir := filepath.Join(t.TempDir(), "new")
	path, _ := tokenfile.File(dir)
	made, err := tokenfile.Ensure(path)
	testkit.Check(t, err)
	again, _ := tokenfile.Ensure(path)
	testkit.Equal(t, again, made)
	info, err := os.Stat(path)
	testkit.Check(t, err)
	testkit.Equal(t, info.Mode().Perm(), 0o600)
	tokenFor := map[string]string{"127.0.0.1": made, "::1": made, "localhost": made, "bridge.example": "", "localhost.example": ""}
	for hostname, want := range tokenFor {
		found, err := tokenfile.Find(hostname, dir)
		testkit.Check(t, err)
		testkit.Equal(t, found, want)
	}
}

func TestEditedTokenFileReadsLikeACleanOne(t *testing.T) {
	path := filepath.Join(t.TempDir(), "token")
	for _, content := range []string{"abc", " abc\r\n\r\n", "\ufeffabc\n", "\xff\xfea\x00b\x00c\x00\r\x00\n\x00", "\xfe\xff\x00a\x00b\x00c"} {
		testkit.Check(t, os.WriteFile(path, []byte(content), 0o600))
		found, err := tokenfile.Ensure(path)
		testkit.Check(t, err)
		testkit.Equal(t, found, "abc")
	}
	testkit.Check(t, os.WriteFile(path, []byte("two secrets"), 0o600))
	_, err := tokenfile.Ensure(path)
	testkit.Contains(t, fmt.Sprint(err), path, "delete the file")
	testkit.Equal(t, strings.Contains(err.Error(), "secrets"), false)
}
