package content

import (
	"errors"
	"net/url"
)

// WithoutURL returns the cause of an HTTP client's error. The error itself quotes the
// URL, whose path or query may hold a secret.
func WithoutURL(err error) error {
	if failed, ok := errors.AsType[*url.Error](err); ok {
		return failed.Err
	}
	return err
}
