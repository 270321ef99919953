package fakecluster

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"k8s.io/client-go/kubernetes/scheme"
)

// Call is a kind of request.
type Call int

// The calls that can meet a fault.
const (
	OtherCall Call = iota
	ReadPods
	ReadWorkload
	ReadNodes
	ReadStatus
	ReadBudgets
	AskAgent
	DryRun
	// RealWrite is a resize or an eviction.
	RealWrite
	// Calls is how many kinds there are.
	Calls
)

// Trouble is what goes wrong with a request.
type Trouble int

// The troubles.
const (
	// Unavailable is a 503, and Throttled a 429. The request is not carried out.
	Unavailable Trouble = iota + 1
	Throttled
	// LostReply carries the request out, and breaks the connection.
	LostReply
	// LandsLate answers 504, and carries the request out some seconds later.
	LandsLate
	// Hang never answers.
	Hang
	// Troubles is one more than the last.
	Troubles
)

// Fault is some trouble for a run of calls of one kind, after some that go well.
type Fault struct {
	Call        Call
	Trouble     Trouble
	Skip, Times int
}

var errBroken = errors.New("connection reset by peer")

func (c *Cluster) troubleFor(call Call) (trouble Trouble) {
	for _, fault := range c.Faults {
		switch {
		case fault.Call != call:
		case fault.Skip > 0:
			fault.Skip--
		case fault.Times > 0:
			fault.Times--
			trouble = fault.Trouble
		}
	}
	return trouble
}

// RoundTrip is the API server.
func (c *Cluster) RoundTrip(sent *http.Request) (*http.Response, error) {
	if err := sent.Context().Err(); err != nil {
		return nil, err
	}
	r, err := parse(sent)
	if err != nil {
		return nil, err
	}
	var trouble Trouble
	var object runtime.Object
	c.Do(func() {
		c.Ledger.Requests = append(c.Ledger.Requests, r.String())
		switch trouble = c.troubleFor(r.call()); trouble {
		case Unavailable, Hang:
			err = apierrors.NewServiceUnavailable("try again")
		case Throttled:
			err = apierrors.NewTooManyRequests("too many requests", 0)
		case LandsLate:
			r.isLate = true
			c.After(3*time.Second, func() { _, _ = c.serve(r) })
			err = apierrors.NewTimeoutError("it may still be processed", 0)
		default:
			object, err = c.serve(r)
		}
	})
	switch trouble {
	case Hang:
		return nil, hang(sent.Context())
	case LostReply:
		return nil, errBroken
	default:
		return respond(sent, object, err)
	}
}

func respond(sent *http.Request, object runtime.Object, failure error) (*http.Response, error) {
	code := http.StatusOK
	if status, isStatus := errors.AsType[*apierrors.StatusError](failure); isStatus {
		object = &status.ErrStatus
		code = int(status.ErrStatus.Code)
	} else if failure != nil {
		return nil, failure
	}
	kinds, _, err := scheme.Scheme.ObjectKinds(object)
	if err == nil {
		object.GetObjectKind().SetGroupVersionKind(kinds[0])
	}
	var body bytes.Buffer
	contentType := runtime.ContentTypeJSON
	// JSON would take most of a simulation's time.
	if err == nil && strings.HasPrefix(sent.Header.Get("Accept"), runtime.ContentTypeProtobuf+",") {
		contentType = runtime.ContentTypeProtobuf
		err = protobuf.NewSerializer(scheme.Scheme, scheme.Scheme).Encode(object, &body)
	} else {
		err = json.NewEncoder(&body).Encode(object)
	}
	header := http.Header{"Content-Type": {contentType}, "Date": {time.Now().UTC().Format(http.TimeFormat)}}
	return &http.Response{StatusCode: code, Header: header, Body: io.NopCloser(&body), Request: sent}, err
}
