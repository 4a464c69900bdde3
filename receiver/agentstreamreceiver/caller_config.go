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

// checkCredentialKey needs the processor and the exporters to have started. With a key
// of its own, each replica would count a credential apart and give it a whole allowance.
func (r *streamReceiver) checkCredentialKey(context.Context) error {
	if r.cfg.Credential.Key == "" && (r.cfg.Proxy.HasValue() || r.cfg.Push.HasValue()) && quota.SharedPer(quota.PerCredential) {
		return errors.New("`credential::key` must be set, to the same secret on all replicas, since a quota per credential is shared through PostgreSQL")
	}
	return nil
}

// credentialKeyName is where storage keeps a key that we made.
const credentialKeyName = "credential_key/1"

// callerSettings makes and stores a key at its first use, unless there is a
// configured or a stored one.
func (r *streamReceiver) callerSettings(storedKey []byte) source.CallerSettings {
	key := sync.OnceValue(func() []byte {
		switch {
		case r.cfg.Credential.Key != "":
			return []byte(r.cfg.Credential.Key)
		case len(storedKey) > 0:
			return storedKey
		}
		made := []byte(rand.Text())
		r.env.Store.Put(credentialKeyName, made)
		return made
	})
	return source.CallerSettings{
		UserAttribute: r.cfg.User.AuthAttribute, CredentialKey: key,
		CredentialHeader: r.cfg.Credential.Header, CredentialCookie: r.cfg.Credential.Cookie,
	}
}
