package settings

const httpSection = "HTTP"

// HTTP.
var (
	TarnHTTPListen = define(httpSection, "tarn.http.listen", optionalAddress, "127.0.0.1:8080",
		"The `host:port` of [the console, the API and the catalog](http.md), and of `/livez`, `/readyz` and `/metrics`. An address beyond loopback needs authentication, `tarn.http.expose.health` or `tarn.http.allow.anonymous`. Empty turns it off. If it is unset and the default is in use, a free port is taken and logged.")
	TarnHTTPTLS = define(httpSection, "tarn.http.tls", boolean, "false",
		"Whether `tarn.http.listen` speaks TLS. It takes the `ssl.*` keys, as a listener named `HTTP` would. Left out, passwords and tokens are taken over loopback only; `false` takes them in the clear from anywhere.")
	TarnHTTPExposeHealth = define(httpSection, "tarn.http.expose.health", boolean, "false",
		"Whether a node that does not authenticate may bind HTTP beyond loopback, and serve only `/livez`, `/readyz` and `/metrics` there. The rest is still served over loopback.")
	TarnHTTPAllowAnonymous = define(httpSection, "tarn.http.allow.anonymous", boolean, "false",
		"Whether a request without credentials is served, as `User:ANONYMOUS`, even beyond loopback or on a node that authenticates.")
	TarnHTTPHosts = define(httpSection, "tarn.http.hosts", list, "",
		"Names by which requests without credentials may address the node, besides IP addresses, `localhost`, its host name and its advertised hosts. `*` allows any, and so DNS rebinding.")
	TarnHTTPTokenLifetime = define(httpSection, "tarn.http.token.lifetime.ms", millis(longFrom(1000)), "3600000",
		"How long a bearer token that this node issues is valid.")
	TarnHTTPMaxConnections = define(httpSection, "tarn.http.max.connections", intFrom(1), "512",
		"The connections that the HTTP port keeps. One more takes the place of that which has been without a request for longest. Unset, it is at most 1/32 of `ulimit -n`.")
	TarnHTTPPprof = define(httpSection, "tarn.http.pprof", boolean, "false",
		"Whether Go's profiles are served at `/debug/pprof/`, to those who may alter the cluster.")
)
