// Package demo holds scripted agents and the clients that talk to them.
package demo

import (
	"embed"
	"io"
	"net/http"
	"path"
	"strings"
	"time"
)

// Each script is the stream that an agent sends. Three comments direct it:
// ": sleep DURATION", ": hold" until the client leaves, and ": crash".
//
//go:embed scripts/*.sse
var scripts embed.FS

const scriptHeader = "Demo-Script"

// Agents answers each request with the script that it names.
func Agents() http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		script, err := scripts.ReadFile(path.Join("scripts", r.Header.Get(scriptHeader)+".sse"))
		if err != nil {
			http.NotFound(w, r)
			return
		}
		// A server notices that its client left only once the body is read.
		_, _ = io.Copy(io.Discard, r.Body)
		w.Header().Set("Content-Type", "text/event-stream")
		for frame := range strings.SplitAfterSeq(string(script), "\n\n") {
			if !play(w, r, frame) {
				return
			}
		}
	})
}

func play(w http.ResponseWriter, r *http.Request, frame string) (goOn bool) {
	direction := strings.TrimSpace(frame)
	if text, ok := strings.CutPrefix(direction, ": sleep "); ok {
		pause, err := time.ParseDuration(text)
		return err == nil && sleep(r.Context(), pause)
	}
	switch direction {
	case ": hold":
		// The client reads this too, and so knows that nothing more will come.
		send(w, frame)
		<-r.Context().Done()
		return false
	case ": crash":
		panic(http.ErrAbortHandler)
	}
	return send(w, frame)
}

func send(w http.ResponseWriter, frame string) bool {
	_, err := io.WriteString(w, frame)
	return err == nil && http.NewResponseController(w).Flush() == nil
}
