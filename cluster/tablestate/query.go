package tablestate

import (
	"fmt"
	"net/url"
	"strings"
)

// DuckDB returns SQL that queries the table, a statement a line, or none if there is no way to its catalog.
func (s State) DuckDB() []string {
	if s.Catalog == "" {
		return []string{}
	}
	lines := append([]string{"INSTALL iceberg; INSTALL httpfs; LOAD iceberg; LOAD httpfs;"}, s.fileAccess()...)
	endpoint := s.Catalog
	if s.Authentication == "sigv4" { // DuckDB takes the service and the region from a bare host name.
		endpoint = strings.TrimPrefix(endpoint, "https://")
	}
	options := "TYPE iceberg, ENDPOINT " + literal(endpoint) + ", ACCESS_DELEGATION_MODE 'none', "
	switch s.Authentication {
	case "token":
		options += "TOKEN '<your token>'"
	case "sigv4":
		options += "AUTHORIZATION_TYPE 'sigv4', SECRET tarn_files"
	case "password":
		options += "CLIENT_ID '<your user>', CLIENT_SECRET '<your password>', OAUTH2_SERVER_URI " + literal(s.TokenURI)
	case "oauth2":
		options += "CLIENT_ID '<your id>', CLIENT_SECRET '<your secret>', OAUTH2_SCOPE " + literal(s.Scope)
		if s.TokenURI != "" {
			options += ", OAUTH2_SERVER_URI " + literal(s.TokenURI)
		}
	default:
		options += "AUTHORIZATION_TYPE 'none'"
	}
	dot := strings.LastIndex(s.Name, ".")
	return append(lines,
		"ATTACH IF NOT EXISTS "+literal(s.CatalogName)+" AS tarn ("+options+");",
		fmt.Sprintf(`SELECT * FROM tarn."%s"."%s" LIMIT 10;`, s.Name[:max(dot, 0)], s.Name[dot+1:]))
}

// fileAccess returns the SQL that lets DuckDB read the warehouse's files.
func (s State) fileAccess() []string {
	secret := func(kind, options string) string {
		return "CREATE OR REPLACE SECRET tarn_files (TYPE " + kind + ", SCOPE " + literal(s.Warehouse) + options + ");"
	}
	switch scheme, rest, _ := strings.Cut(s.Warehouse, "://"); scheme {
	case "s3":
		options := ", REGION " + literal(s.S3Region)
		if endpoint, err := url.Parse(s.S3Endpoint); err == nil && endpoint.Host != "" {
			options += fmt.Sprintf(", ENDPOINT %s, USE_SSL %t", literal(endpoint.Host), endpoint.Scheme == "https")
		}
		if s.S3PathStyle {
			options += ", URL_STYLE 'path'"
		}
		return []string{"-- The keys are taken from AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.", secret("s3", options)}
	case "gs":
		return []string{secret("gcs", ", KEY_ID '<your HMAC key>', SECRET '<its secret>'")}
	case "abfss":
		_, host, _ := strings.Cut(rest, "@")
		account, _, _ := strings.Cut(host, ".")
		return []string{"INSTALL azure; LOAD azure;", secret("azure", ", PROVIDER credential_chain, ACCOUNT_NAME "+literal(account))}
	}
	return nil
}

func literal(text string) string { return "'" + strings.ReplaceAll(text, "'", "''") + "'" }
