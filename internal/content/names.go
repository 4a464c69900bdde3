package content

import (
	"slices"
	"strings"
)

// Names are compared in lower case, without their - and _.
var (
	// secretParts make a name secret wherever they stand in it.
	secretParts = byFirstByte(`password passwd passphrase secret credential apikey privatekey accesskey`)
	// secretEndings do not include "tokens", which is a count.
	secretEndings = byFirstByte(`
		token accesstokens apitokens authtokens refreshtokens tokenvalue authorization cookie cookies
		signature sessionid jwt pwd connectionstring
		accountkey appkey authkey clientkey clientkeydata encryptionkey licensekey masterkey
		servicekey sessionkey sharedkey signingkey sshkey subscriptionkey`)
	// secretWords must be a name's last word: "pass", and not "bypass".
	secretWords = []string{"pass", "auth", "bearer", "otp", "pin", "cvv", "passcode"}
	// secretParameters are secret only in a query string.
	secretParameters = []string{"key", "sig", "code", "session", "sid"}
)

func byFirstByte(words string) *[256][]string {
	var index [256][]string
	for word := range strings.FieldsSeq(words) {
		index[word[0]] = append(index[word[0]], word)
	}
	return &index
}

func isSecretName(name string) bool {
	var buffer [64]byte
	plain := buffer[:0]
	for _, c := range []byte(name[max(len(name)-len(buffer), 0):]) {
		if c != '-' && c != '_' {
			plain = append(plain, c|0x20)
		}
	}
	if len(plain) < len("pwd") {
		return false
	}
	last := plain[len(plain)-1]
	for at, c := range plain {
		for _, part := range secretParts[c] {
			if len(plain)-at >= len(part) && string(plain[at:at+len(part)]) == part {
				return true
			}
		}
		for _, ending := range secretEndings[c] { //nolint:modernize // slices.Contains would copy the name at every byte.
			if string(plain[at:]) == ending {
				return true
			}
		}
	}
	for _, word := range secretWords {
		if at := len(name) - len(word); word[len(word)-1] == last && at >= 0 && strings.EqualFold(name[at:], word) &&
			(at == 0 || name[at-1] == '_' || name[at-1] == '-' || (name[at] <= 'Z' && name[at-1] >= 'a')) {
			return true
		}
	}
	// In capitals it is an environment variable, such as OPENAI_KEY.
	return strings.HasSuffix(name, "_KEY")
}

func isSecretParameter(name string) bool {
	return slices.Contains(secretParameters, strings.ToLower(name))
}

// takesWholeLine reports whether a value with no quotes may hold spaces.
func takesWholeLine(name, separator string) bool {
	name = strings.ToLower(name)
	return strings.HasSuffix(name, "authorization") || strings.HasSuffix(name, "cookie") ||
		(separator == ":" && strings.Contains(name, "pass"))
}

// tokenPrefixes begin the keys and tokens of well-known services.
var tokenPrefixes = byFirstByte(`
		sk- sk_live_ sk_test_ rk_live_ rk_test_ whsec_ gsk_ xai- pplx- nvapi- r8_ hf_ lsv2_ tvly-
		ghp_ gho_ ghu_ ghs_ ghr_ github_pat_ glpat- glsa_ glc_ npm_ pypi- dckr_pat_
		xoxa- xoxb- xoxe- xoxp- xoxr- xoxs- xapp- shpat_ shpss_ lin_api_ ntn_ ATATT sq0atp- sq0csp-
		AKIA ASIA AIza GOCSPX- ya29. SG. hvs. hvb. dop_v1_ sbp_ AGE-SECRET-KEY- eyJ`)

const shortestTokenBody = 12

// knownToken returns the token that begins with the word from start to end. A
// JWT counts by its first part, which is the base64 of `{"`.
func knownToken(text string, start, end int) span {
	if end-start <= shortestTokenBody && !strings.HasPrefix(text[end:], ".") {
		return span{}
	}
	for _, prefix := range tokenPrefixes[text[start]] {
		if strings.HasPrefix(text[start:], prefix) {
			end = skip(text, end, func(c byte) bool { return isWord(c) || c == '.' })
			if token := strings.TrimRight(text[start:end], "."); len(token) >= len(prefix)+shortestTokenBody {
				return span{start: start, end: start + len(token)}
			}
		}
	}
	return span{}
}
