package dialect

import "time"

// Socket is a protocol in which one WebSocket carries many subscriptions, and
// several of those may show the same run. Its Decoder gets the messages of them
// all, discards repeats, and only concludes the turn.
type Socket interface {
	// NewSession starts on one connection.
	NewSession() Session
	// Watch returns the message that subscribes to a run, from its beginning
	// and with no effect on it. The subscription must be dropped and made again
	// within renewal.
	Watch(run string) (message []byte, renewal time.Duration)
	// Cancel returns the message that stops a run.
	Cancel(run string) []byte
}

// Session sorts the text messages of one connection. It must not keep them.
type Session interface {
	// Sent reads a message from the client.
	Sent(message []byte) Sign
	// Received reads a message from the server.
	Received(message []byte) Sign
}

// Sign is what a message means for the runs on its connection.
type Sign struct {
	// Subscription is nil if the message concerns no run. It is the same
	// pointer for all messages of one subscription.
	Subscription *Subscription
	// Shows says that the run exists, and that the message is for its Decoder.
	Shows bool
	// Part names a piece of work that belongs to one run only. A subscription
	// whose first Part is known shows that run, whatever name it goes by.
	Part string
	// Over says that nothing more comes on the subscription.
	Over bool
	// Refused is a fixed text that says why the server did not do as asked.
	Refused string
}

// Subscription is one call that a client has made.
type Subscription struct {
	// Run is the producer's name for the run, unique for all time. It is empty
	// until a message has told it.
	Run  string
	Role Role
	// Request is the body of the Request for the run's Decoder.
	Request string
}

// Role is what a subscription does to its run.
type Role int

const (
	// RoleWatches only looks on, and begins with the run's history.
	RoleWatches Role = iota
	// RoleDrives keeps the run going for as long as it lasts.
	RoleDrives
	// RoleDetaches starts a run that goes on after the subscription.
	RoleDetaches
	// RoleCancels is over once the run was told to stop, unless it is Refused.
	RoleCancels
)
