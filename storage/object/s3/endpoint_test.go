package s3_test

import (
	"context"
	"errors"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/storage/object/s3"
)

var keys = aws.Credentials{AccessKeyID: "access", SecretAccessKey: "secret", SessionToken: "token"}

// upload returns the request of a Put. Every host name leads to the test's own server.
func upload(t *testing.T, config s3.Config) *http.Request {
	requests := make(chan *http.Request, 1)
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { requests <- r }))
	defer server.Close()
	config.AccessKey, config.SecretKey, config.SessionToken = keys.AccessKeyID, keys.SecretAccessKey, keys.SessionToken
	config.Dial = func(context.Context, string, string) (net.Conn, error) {
		return net.Dial("tcp", server.Listener.Addr().String())
	}
	store, err := s3.New(config)
	require.NoError(t, err)
	require.NoError(t, store.Put(t.Context(), "k", []byte("123456789")))
	return <-requests
}

// requireSignedFor signs a request again with AWS's own signer.
func requireSignedFor(t *testing.T, region string, r *http.Request) {
	again, err := http.NewRequest(r.Method, "http://"+r.Host+r.RequestURI, nil)
	require.NoError(t, err)
	_, signed, _ := strings.Cut(r.Header.Get("Authorization"), "SignedHeaders=")
	signed, _, _ = strings.Cut(signed, ",")
	for name := range strings.SplitSeq(signed, ";") {
		if name != "host" {
			again.Header.Set(name, r.Header.Get(name))
		}
	}
	at, err := time.Parse("20060102T150405Z", r.Header.Get("X-Amz-Date"))
	require.NoError(t, err)
	require.NoError(t, v4.NewSigner().SignHTTP(t.Context(), keys, again, r.Header.Get("X-Amz-Content-Sha256"), "s3", region, at))
	withoutSpaces := strings.NewReplacer(", ", ",").Replace
	require.Equal(t, withoutSpaces(again.Header.Get("Authorization")), withoutSpaces(r.Header.Get("Authorization")))
}

func TestAnEndpointIsUsedAsGivenAndSignedForItsRegion(t *testing.T) {
	t.Setenv("AWS_REGION", "ca-central-1")
	for host, region := range map[string]string{
		"s3.eu-west-1.amazonaws.com":                       "eu-west-1",
		"s3.dualstack.eu-west-1.amazonaws.com":             "eu-west-1",
		"s3-eu-west-1.amazonaws.com":                       "eu-west-1",
		"s3-fips.us-gov-east-1.amazonaws.com":              "us-gov-east-1",
		"s3-fips-us-gov-west-1.amazonaws.com":              "us-gov-west-1",
		"s3-1.elb.eu-west-1.amazonaws.com:9000":            "ca-central-1",
		"s3.xx-future-9.amazonaws.com":                     "xx-future-9",
		"s3.cn-north-1.amazonaws.com.cn":                   "cn-north-1",
		"bucket.vpce-1a-2.s3.eu-west-1.vpce.amazonaws.com": "eu-west-1",
		"s3-accelerate.amazonaws.com":                      "ca-central-1",
		"objects.example:9000":                             "ca-central-1",
	} {
		t.Run(host, func(t *testing.T) {
			r := upload(t, s3.Config{Bucket: "with.dots", Endpoint: "http://" + host, PathStyle: true})
			require.Equal(t, host+"/with.dots/k", r.Host+r.URL.Path)
			requireSignedFor(t, region, r)

			r = upload(t, s3.Config{Bucket: "acme", Endpoint: "http://" + host, VirtualHostStyle: true})
			require.Equal(t, "acme."+host+"/k", r.Host+r.URL.Path)
			requireSignedFor(t, region, r)
		})
	}
}

func TestWithoutAnEndpointRequestsGoToTheRegions(t *testing.T) {
	for _, test := range []struct{ endpoint, region, variable, want string }{
		{"", "", "", "acme.s3.us-east-1.amazonaws.com:443"},
		{"", "", "eu-west-1", "acme.s3.eu-west-1.amazonaws.com:443"},
		{"", "xx-future-9", "eu-west-1", "acme.s3.xx-future-9.amazonaws.com:443"},
		{"", "cn-north-1", "", "acme.s3.cn-north-1.amazonaws.com.cn:443"},
		{"https://s3.amazonaws.com:443", "af-south-1", "", "acme.s3.af-south-1.amazonaws.com:443"},
		{"https://s3.amazonaws.com", "af-south-1", "", "acme.s3.af-south-1.amazonaws.com:443"},
	} {
		t.Setenv("AWS_REGION", test.variable)
		t.Setenv("AWS_DEFAULT_REGION", "")
		ctx, cancel := context.WithCancel(t.Context())
		dialed := make(chan string, 1)
		store, err := s3.New(s3.Config{
			Bucket: "acme", Endpoint: test.endpoint, Region: test.region,
			Dial: func(_ context.Context, _, address string) (net.Conn, error) {
				dialed <- address
				cancel()
				return nil, errors.New("no connection is made")
			},
		})
		require.NoError(t, err)
		require.Error(t, store.Delete(ctx, "k"))
		require.Equal(t, test.want, <-dialed)
		cancel()
	}
}

func TestAnUploadAsksForTheChosenEncryption(t *testing.T) {
	const header = "X-Amz-Server-Side-Encryption"
	config := s3.Config{Bucket: "acme", Endpoint: "http://objects.example", Region: "r"}
	require.Empty(t, upload(t, config).Header.Get(header))
	config.Encryption = s3.EncryptionS3
	require.Equal(t, "AES256", upload(t, config).Header.Get(header))

	config.Encryption, config.KMSKey = s3.EncryptionKMS, "alias/tarn"
	r := upload(t, config)
	require.Equal(t, "aws:kms", r.Header.Get(header))
	require.Equal(t, "alias/tarn", r.Header.Get(header+"-Aws-Kms-Key-Id"))
	requireSignedFor(t, "r", r)
}

func TestAnUploadCarriesTheChosenChecksumAndNoOther(t *testing.T) {
	for checksum, want := range map[string]string{ // Each is the standard check value.
		"crc32c":    "X-Amz-Checksum-Crc32c 4waSgw==",
		"crc32":     "X-Amz-Checksum-Crc32 y/Q5Jg==",
		"crc64nvme": "X-Amz-Checksum-Crc64nvme rosUhgp5mIg=",
		"sha256":    "X-Amz-Checksum-Sha256 FeKw08M4keuw8e9gnsQZQgwg4yDOlMZfvIwzEkSOsiU=",
		"md5":       "Content-Md5 JfnnlDI7RTiF9RgfG2JNCw==",
	} {
		var sent []string
		for name, values := range upload(t, s3.Config{Bucket: "acme", Endpoint: "http://objects.example", Checksum: checksum}).Header {
			if strings.Contains(name, "Checksum") || strings.Contains(name, "Md5") || name == "X-Amz-Trailer" {
				sent = append(sent, name+" "+values[0])
			}
		}
		require.Equal(t, []string{want}, sent)
	}
}
