// Runs oauth2-mock-server on a port of loopback. A token's subject is the client's id, and its life is
// the seconds in the query's "life". POST /rotate signs with a new key, /withdraw stops publishing the
// older ones, and /outage makes the keys unavailable for some seconds.
const http = require('node:http');
const { OAuth2Issuer, OAuth2Service } = require('oauth2-mock-server');

const port = Number(process.argv[2]);

async function newService() {
  const issuer = new OAuth2Issuer();
  issuer.url = `http://127.0.0.1:${port}`;
  await issuer.keys.generate('RS256');
  const service = new OAuth2Service(issuer);
  const lifeOf = (request) => Number(request.query.life ?? 3600);
  service.on('beforeTokenSigning', ({ payload }, request) => {
    const basic = Buffer.from((request.headers.authorization ?? '').slice('Basic '.length), 'base64');
    payload.sub = request.body.client_id ?? basic.toString().split(':')[0];
    payload.aud = request.query.audience ?? 'kafka';
    payload.iss = request.query.issuer ?? payload.iss;
    payload.exp = payload.iat + lifeOf(request);
  });
  service.on('beforeResponse', ({ body }, request) => {
    body.expires_in = lifeOf(request);
  });
  return service;
}

async function main() {
  const services = [await newService()]; // The newest first.
  let downUntil = 0;
  http.createServer(async (request, response) => {
    let reply = {};
    if (request.url === '/rotate') {
      services.unshift(await newService());
    } else if (request.url === '/withdraw') {
      services.length = 1;
    } else if (request.url === '/outage') {
      downUntil = Date.now() + 8000;
    } else if (request.url === '/jwks' && Date.now() < downUntil) {
      response.statusCode = 503;
    } else if (request.url === '/jwks') {
      reply = { keys: services.flatMap((service) => service.issuer.keys.toJSON()) };
    } else {
      services[0].requestHandler(request, response);
      return;
    }
    response.end(JSON.stringify(reply));
  }).listen(port, '127.0.0.1');
}

main();
