package stitch

// contribution is what one trace of an agent's own spans adds to a streamed run.
type contribution struct {
	trace   string
	tokens  tokens
	partial bool
}

func codeContribution(c *codec, v *contribution) {
	text(c, &v.trace)
	v.tokens.code(c)
	c.flags(&v.partial)
}
