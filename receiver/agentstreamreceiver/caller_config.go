package agentstreamreceiver

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"sync"

	"go.opentelemetry.io/collector/config/configopaque"
	"golang.org/x/net/http/httpguts"

	"github.com/runstitch/runstitch/internal/quota"
	"github.com/runstitch/runstitch/internal/statestore"
	"github.com/runstitch/runstitch/receiver/agentstreamreceiver/internal/source"
)

// UserConfig says where a request's user comes from, if not from the request itself.
type UserConfig struct {
	// AuthAttribute is an attribute that the listener's authenticator provides.
	AuthAttribute string `mapstructure:"auth_attribute"`
}

// CredentialConfig says what a caller's credential is, and how it is hashed.
type CredentialConfig struct {
	// Header or Cookie names the one place of the credential. With neither, it is
	// the usual key headers, or else all cookies.
	Header string `mapstructure:"header"`
	Cookie string `mapstructure:"cookie"`
	// Key is the key of the hash. Replicas that share quotas need the same one.
	// Without it, a random key is made and kept in storage.
	Key configopaque.String `mapstructure:"key"`
}

const minCredentialKeyBytes = 16

// Validate implements the Collector's config validation.
func (c CredentialConfig) Validate() error {
	switch {
	case c.Header != "" && c.Cookie != "":
		return errors.New("set either `header` or `cookie`, not both")
	case c.Header != "" && !httpguts.ValidHeaderFieldName(c.Header):
		return fmt.Errorf("`header` must be the name of an HTTP header, not %q", c.Header)
	case c.Key != "" && len(c.Key) < minCredentialKeyBytes:
		return fmt.Errorf("`key` must have at least %d characters", minCredentialKeyBytes)
	}
	return nil
}

// checkCredentialKey needs the processor and the exporters to have started.
func (r *streamReceiver) checkCredentialKey(context.Context) error {
	if r.cfg.Credential.Key == "" && (r.cfg.Proxy.HasValue() || r.cfg.Push.HasValue()) && quota.SharedPer(quota.PerCredential) {
		return quota.ErrNoCredentialKey
	}
	return nil
}

// credentialKeyName is where storage keeps a key that we made.
const credentialKeyName = "credential_key/1"

// credentialKey is the key that credentials are hashed with: the configured one, else the
// stored one, else one that is made and stored at its first use.
type credentialKey struct {
	store      *statestore.Store
	configured []byte

	mu  sync.Mutex
	key []byte
}

func (k *credentialKey) get() []byte {
	if len(k.configured) > 0 {
		return k.configured
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.key == nil {
		k.key = []byte(rand.Text())
		k.store.Put(credentialKeyName, k.key)
	}
	return k.key
}

// useStored replaces a key that was made before the storage opened, since the saved runs
// and allowances go by the stored one.
func (k *credentialKey) useStored(stored []byte) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if len(stored) == 0 {
		return
	}
	if k.key != nil {
		k.store.Put(credentialKeyName, stored)
	}
	k.key = stored
}

func (r *streamReceiver) callerSettings(key *credentialKey) source.CallerSettings {
	return source.CallerSettings{
		UserAttribute: r.cfg.User.AuthAttribute, CredentialKey: key.get,
		CredentialHeader: r.cfg.Credential.Header, CredentialCookie: r.cfg.Credential.Cookie,
	}
}
