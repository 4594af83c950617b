package s3

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"regexp"
	"strings"

	"github.com/minio/minio-go/v7/pkg/s3utils"

	"github.com/tarnlog/tarn/storage/object/remote"
)

const (
	defaultRegion = "us-east-1"
	// globalHost names Amazon S3 and no region. It does not reach buckets in the newer regions.
	globalHost = "s3.amazonaws.com"
)

// s3Label matches the URLs in which S3 stands just before the region, or shares its label.
var s3Label = regexp.MustCompile(`(?i)[/.]s3(-[\w-]+)?(\.dualstack)?(\.[\w-]+-\d+)?(\.vpce)?\.(amazonaws|api\.aws)`)

// address is where a bucket's requests go.
type address struct {
	endpoint     *url.URL
	region       string
	bucketInHost bool
}

func (a address) host(bucket string) string {
	if a.bucketInHost {
		return bucket + "." + a.endpoint.Host
	}
	return a.endpoint.Host
}

// EffectiveRegion returns the first there is of Region, the region in an Amazon endpoint's name, AWS_REGION,
// AWS_DEFAULT_REGION and us-east-1.
func (c Config) EffectiveRegion() string {
	return cmp.Or(c.Region, RegionOfStore(c.Endpoint), os.Getenv("AWS_REGION"), os.Getenv("AWS_DEFAULT_REGION"), defaultRegion)
}

// BucketInHostName reports whether the bucket's name goes in the host name, and not in the URL's path.
func (c Config) BucketInHostName() bool {
	at, err := c.locate()
	return err == nil && at.bucketInHost
}

// RegionOfStore is RegionOf for S3 alone. Another store may stand behind one of Amazon's load balancers, and have a
// region of its own.
func RegionOfStore(endpoint string) string {
	if !s3Label.MatchString(endpoint) {
		return ""
	}
	return RegionOf(endpoint)
}

// RegionOf returns the region in the URL of one of Amazon's services, or "" if there is none.
func RegionOf(endpoint string) string {
	parsed, err := url.Parse(endpoint)
	if err != nil {
		return ""
	}
	for _, domain := range []string{".amazonaws.com", ".amazonaws.com.cn", ".amazonaws.eu", ".api.aws"} {
		service, isAmazons := strings.CutSuffix(strings.ToLower(parsed.Hostname()), domain)
		label := service[strings.LastIndex(strings.TrimSuffix(service, ".vpce"), ".")+1:]
		region := strings.TrimPrefix(strings.TrimSuffix(label, ".vpce"), "s3-") // As in s3-eu-west-1.
		region = strings.TrimPrefix(region, "fips-")
		if isAmazons && isRegion(region) {
			return region
		}
	}
	return ""
}

// isRegion accepts names such as eu-west-1 and us-gov-east-1.
func isRegion(name string) bool {
	parts := strings.Split(name, "-")
	const longestArea = len("eusc")
	return len(parts) >= 3 && len(parts[0]) <= longestArea && strings.Trim(parts[len(parts)-1], "0123456789") == ""
}

func amazonHost(region string) string {
	switch {
	case strings.HasPrefix(region, "cn-"):
		return "s3." + region + ".amazonaws.com.cn"
	case strings.HasPrefix(region, "eusc-"):
		return "s3." + region + ".amazonaws.eu"
	}
	return "s3." + region + ".amazonaws.com"
}

func (c Config) locate() (address, error) {
	endpoint, err := remote.ParseEndpoint(cmp.Or(c.Endpoint, "https://"+globalHost), false)
	if err != nil {
		return address{}, err
	}
	region := c.EffectiveRegion()
	if named := RegionOfStore(c.Endpoint); named != "" && named != region {
		return address{}, fmt.Errorf("the region is %s, but the endpoint is in %s", region, named)
	}
	if strings.EqualFold(endpoint.Hostname(), globalHost) {
		if !isRegion(region) {
			return address{}, fmt.Errorf("%q is not one of Amazon's regions: correct it, or name the store's endpoint", region)
		}
		endpoint.Host = amazonHost(region)
	}
	if c.VirtualHostStyle && net.ParseIP(endpoint.Hostname()) != nil {
		return address{}, errors.New("virtual-host style needs an endpoint with a host name, not an IP address")
	}
	inHost := !c.PathStyle && (c.VirtualHostStyle || s3utils.IsVirtualHostSupported(*endpoint, c.Bucket))
	return address{endpoint: endpoint, region: region, bucketInHost: inHost}, nil
}
