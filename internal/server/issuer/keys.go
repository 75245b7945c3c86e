package issuer

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"github.com/go-jose/go-jose/v4"
)

const (
	// FetchGap lies between two readings of the provider's keys, however many unknown ones are named.
	FetchGap = 5 * time.Second
	// KeyLife is how soon a key that the provider has withdrawn stops working.
	KeyLife = 5 * time.Minute
	// MaxDocument is the most that is read of the provider's metadata, and of its keys.
	MaxDocument = 1 << 20

	fetchTimeout = 5 * time.Second
)

// algorithms leaves out those with a shared secret, which a public key could be passed off as.
var algorithms = []string{
	oidc.RS256,
	oidc.RS384,
	oidc.RS512,
	oidc.PS256,
	oidc.PS384,
	oidc.PS512,
	oidc.ES256,
	oidc.ES384,
	oidc.ES512,
	oidc.EdDSA,
}

// keySet is an [oidc.KeySet] that fetches nothing. The library's own fetches the keys at every bad
// signature, and at no other time.
type keySet struct {
	document string
	keys     []jose.JSONWebKey
}

var errSignature = errors.New("no key of the provider's has signed it")

func parse(jwt string) (*jose.JSONWebSignature, error) {
	accepted := make([]jose.SignatureAlgorithm, len(algorithms))
	for i, name := range algorithms {
		accepted[i] = jose.SignatureAlgorithm(name)
	}
	return jose.ParseSignedCompact(jwt, accepted)
}

func (s *keySet) has(id string) bool {
	return id != "" && slices.ContainsFunc(s.keys, func(key jose.JSONWebKey) bool { return key.KeyID == id })
}

func (s *keySet) VerifySignature(_ context.Context, jwt string) ([]byte, error) {
	signed, err := parse(jwt)
	if err != nil {
		return nil, err
	}
	header := signed.Signatures[0].Header
	for _, key := range s.keys {
		if (header.KeyID == "" || key.KeyID == header.KeyID) && (key.Algorithm == "" || key.Algorithm == header.Algorithm) {
			if payload, err := signed.Verify(key); err == nil {
				return payload, nil
			}
		}
	}
	return nil, errSignature
}

// fetch reads the provider's metadata, and then its keys. If it fails, the old ones stay.
func (i *Issuer) fetch(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
	defer cancel()
	metadata, err := i.readMetadata(ctx)
	if err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, metadata.Keys, nil)
	if err != nil {
		return err
	}
	response, err := i.client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	document, err := io.ReadAll(response.Body)
	if err != nil {
		return err
	}
	set := &keySet{document: string(document)}
	var listed struct{ Keys []json.RawMessage }
	if response.StatusCode != http.StatusOK || json.Unmarshal(document, &listed) != nil || listed.Keys == nil {
		return fmt.Errorf("its jwks_uri answered HTTP %d and gave no list of keys", response.StatusCode)
	}
	for _, raw := range listed.Keys {
		var key jose.JSONWebKey // one of an unknown type must not spoil the rest
		if json.Unmarshal(raw, &key) == nil && key.IsPublic() && key.Use != "enc" {
			set.keys = append(set.keys, key)
		}
	}
	i.mu.Lock()
	defer i.mu.Unlock()
	if set.document != i.keys.document {
		i.keys = set
		clear(i.verified)
	}
	return nil
}

// guarded is a transport that keeps to [secure] URLs, after a redirect too, and bounds what is read.
type guarded struct{ http.RoundTripper }

func (g guarded) RoundTrip(r *http.Request) (*http.Response, error) {
	if !secure(r.URL) {
		return nil, errors.New("the provider's URLs must be https, unless they are on loopback")
	}
	r = r.Clone(r.Context())
	r.Close = true // the next is minutes away
	response, err := g.RoundTripper.RoundTrip(r)
	if err == nil {
		response.Body = http.MaxBytesReader(nil, response.Body, MaxDocument)
	}
	return response, err
}
