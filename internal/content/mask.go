package content

import "regexp"

const masked = "[masked]"

var secrets = []struct {
	pattern     *regexp.Regexp
	replacement string
}{
	{regexp.MustCompile(`(?i)((?:password|passwd|secret|token|api[_-]?key|authorization|cookie|credential)\\?["']?\s*[:=]\s*)("[^"]*"?|[^\s,&}]+)`), `${1}"` + masked + `"`},
	{regexp.MustCompile(`(?i)(bearer|basic) [\w.~+/=-]{8,}`), `$1 ` + masked},
	{regexp.MustCompile(`\b(?:sk-|ghp_|xox[abp]-|AKIA|eyJ)[\w.-]{12,}`), masked},
}

// mask replaces what looks like a secret.
func mask(text string) string {
	for _, secret := range secrets {
		text = secret.pattern.ReplaceAllString(text, secret.replacement)
	}
	return text
}
