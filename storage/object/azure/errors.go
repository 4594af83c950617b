package azure

import (
	"encoding/xml"
	"errors"
	"net/http"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/runtime"

	"github.com/tarnlog/tarn/storage/object/remote"
)

var errForeignAnswer = errors.New("the answer is not one of Blob Storage's, so check the endpoint and any proxy before the store")

var meanings = map[string]remote.Meaning{
	"BlobNotFound":         remote.NoObject,
	"ContainerNotFound":    remote.NoBucket,
	"AuthenticationFailed": remote.Unrecognised,
	"ServerBusy":           remote.Busy,
	"OperationTimedOut":    remote.Busy,
}

// translate turns the library's form of an answer into a remote.Reply. Other errors stay as they are.
func translate(err error) error {
	answer, isAnswer := errors.AsType[*azcore.ResponseError](err)
	if !isAnswer {
		return err
	}
	return remote.Reply{
		Status: answer.StatusCode, Code: answer.ErrorCode, Message: messageOf(answer.RawResponse), Meaning: meanings[answer.ErrorCode],
	}
}

// messageOf returns the first line of an error's message. The rest of the document can quote a signature.
func messageOf(response *http.Response) string {
	var document struct{ Message string }
	text, err := runtime.Payload(response)
	if err != nil || xml.Unmarshal(text, &document) != nil {
		return ""
	}
	line, _, _ := strings.Cut(document.Message, "\n")
	return line
}
