package catalog

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"github.com/apache/iceberg-go"
	icecatalog "github.com/apache/iceberg-go/catalog"
	"github.com/apache/iceberg-go/catalog/rest"
	"github.com/aws/aws-sdk-go-v2/aws"
)

// OutsideConfig says how to reach a REST catalog.
type OutsideConfig struct {
	URI, Name string
	Token     string
	// OAuth2 client credentials, in place of Token.
	ClientID, ClientSecret, TokenURI, Scope string
	// Signing, if set, takes the place of both.
	Signing *Signing
	Timeout time.Duration
	// PlaceIn, if set, is where new tables are asked to lie. Otherwise the catalog chooses.
	PlaceIn *Warehouse
}

// Outside is a REST catalog that is not ours. Only metadata passes through it: whatever credentials
// or file systems it offers are ignored.
type Outside struct {
	config    OutsideConfig
	transport *http.Transport
	session   atomic.Pointer[rest.Catalog]
}

// NewOutside returns a catalog that connects when it is first used.
func NewOutside(config OutsideConfig) *Outside {
	return &Outside{config: config, transport: &http.Transport{Proxy: http.ProxyFromEnvironment, MaxIdleConnsPerHost: 16, IdleConnTimeout: time.Minute}}
}

// Close lets go of idle connections.
func (o *Outside) Close() { o.transport.CloseIdleConnections() }

// RoundTrip asks for no credentials, and always for all snapshots: upkeep would take the files of
// one that was left out for orphans.
func (o *Outside) RoundTrip(request *http.Request) (*http.Response, error) {
	request = request.Clone(request.Context())
	request.Header.Del("X-Iceberg-Access-Delegation")
	if query := request.URL.Query(); query.Has("snapshots") {
		query.Set("snapshots", "all")
		request.URL.RawQuery = query.Encode()
	}
	if o.config.Signing != nil {
		if err := o.config.Signing.sign(request); err != nil {
			return nil, err
		}
	}
	response, err := o.transport.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	denied := response.StatusCode == http.StatusUnauthorized || response.StatusCode == http.StatusForbidden
	if (denied || response.StatusCode >= http.StatusInternalServerError) && !strings.Contains(response.Header.Get("Content-Type"), "json") {
		response.Body.Close() // A proxy's page, of which iceberg-go would say only that it is not JSON.
		return nil, fmt.Errorf("it answers %s", response.Status)
	}
	return response, nil
}

func (o *Outside) connect(ctx context.Context) (*rest.Catalog, error) {
	if session := o.session.Load(); session != nil {
		return session, nil
	}
	c := o.config
	// Without any, a catalog that asks for SigV4 would set off a search of the machine for credentials.
	var credentials aws.CredentialsProvider = aws.AnonymousCredentials{}
	if c.Signing != nil {
		credentials = c.Signing.Credentials
	}
	options := []rest.Option{
		rest.WithCustomTransport(o), rest.WithWarehouseLocation(c.Name), rest.WithOAuthToken(c.Token), rest.WithScope(c.Scope),
		rest.WithAwsConfig(aws.Config{Credentials: credentials}),
	}
	if c.ClientID != "" {
		options = append(options, rest.WithCredential(c.ClientID+":"+c.ClientSecret))
	}
	if tokenURI, err := url.Parse(c.TokenURI); err == nil && c.TokenURI != "" {
		options = append(options, rest.WithAuthURI(tokenURI))
	}
	session, err := rest.NewCatalog(ctx, "outside", c.URI, options...)
	if err == nil {
		o.session.Store(session)
	}
	return session, err
}

// call makes a request. After one that fails unexpectedly, the next fetches a new token.
func (o *Outside) call(ctx context.Context, request func(context.Context, *rest.Catalog) error) error {
	ctx, cancel := context.WithTimeout(ctx, o.config.Timeout)
	defer cancel()
	session, err := o.connect(ctx)
	if err == nil {
		err = request(ctx, session)
	}
	switch {
	case errors.Is(err, icecatalog.ErrNoSuchNamespace):
		return fmt.Errorf("%w: %w", ErrNoNamespace, err)
	case err == nil, errors.Is(err, ErrNoTable), errors.Is(err, ErrTableExists), errors.Is(err, ErrNamespaceExists), errors.Is(err, ErrConflict):
		return err
	}
	o.session.CompareAndSwap(session, nil)
	return fmt.Errorf("the catalog at %s: %w", o.config.URI, err)
}

// Load returns a table.
func (o *Outside) Load(ctx context.Context, name Name) (table *Table, err error) {
	err = o.call(ctx, func(ctx context.Context, session *rest.Catalog) error {
		loaded, err := session.LoadTable(ctx, name)
		if err == nil {
			table = &Table{Metadata: loaded.Metadata(), Name: name, File: loaded.MetadataLocation()}
		}
		return err
	})
	return table, err
}

// LoadAbridged returns the whole table, as that is what the catalog sends.
func (o *Outside) LoadAbridged(ctx context.Context, name Name) (*Table, error) {
	return o.Load(ctx, name)
}

// CreateNamespace makes a namespace.
func (o *Outside) CreateNamespace(ctx context.Context, name Name, properties map[string]string) error {
	if properties == nil {
		properties = iceberg.Properties{} // Some servers refuse a null.
	}
	return o.call(ctx, func(ctx context.Context, session *rest.Catalog) error {
		return session.CreateNamespace(ctx, name, properties)
	})
}

// Create makes a table.
func (o *Outside) Create(ctx context.Context, name Name, d Definition) (table *Table, err error) {
	if d.Location == "" && o.config.PlaceIn != nil {
		d.Location = o.config.PlaceIn.newLocation(name)
	}
	err = o.call(ctx, func(ctx context.Context, session *rest.Catalog) error {
		created, err := session.CreateTable(ctx, name, d.Schema, icecatalog.WithLocation(d.Location),
			icecatalog.WithPartitionSpec(d.Spec), icecatalog.WithSortOrder(d.Order), icecatalog.WithProperties(d.Properties))
		if err == nil {
			table = &Table{Metadata: created.Metadata(), Name: name, File: created.MetadataLocation()}
		}
		return err
	})
	return table, err
}

// Commit changes a table.
func (o *Outside) Commit(ctx context.Context, change Change) (table *Table, err error) {
	err = o.call(ctx, func(ctx context.Context, session *rest.Catalog) error {
		committed, file, err := session.CommitTable(ctx, change.Name, change.Requirements, change.Updates)
		if err == nil {
			table = &Table{Metadata: committed, Name: change.Name, File: file}
		}
		return err
	})
	return table, err
}

// SetBack fails, as the REST protocol cannot change a table's times.
func (o *Outside) SetBack(_ context.Context, name Name) error {
	return fmt.Errorf("the last change to %s is dated in this node's future, and Iceberg allows no other until then: "+
		"check the clocks of the catalog and of the table's writers", name)
}
